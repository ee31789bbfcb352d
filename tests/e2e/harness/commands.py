"""The program's commands, as their help lists them."""
import re


def helps(eclusa, *words):
    """The words, help, subcommands and options of a command, and of every one below it."""
    result = eclusa.run(*words, "--help")
    assert not result.stderr
    text = result.stdout
    listed = re.search(r"^Commands:\n(.*?)\n\n", text, re.M | re.S)
    below = re.findall(r"^  (\S+)", listed[1], re.M) if listed else []
    options = re.findall(r"^  (?:-\w, )?(--[a-z0-9-]+)", text.split("\nOptions:\n")[1], re.M)
    yield words, text, below, options
    for name in below:
        yield from helps(eclusa, *words, name)
