"""A process is killed or stopped under load. The crowd checks each byte and each key."""
import os
import signal

from harness.processes import Family, descendants
from harness.wait import wait_for
from harness.workers import stopped


def kill_workers(proxy, pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(set(proxy.status()["workers"]) - set(pids)) == 2, "their replacements")


def test_workers_killed_under_load_cut_their_replies_and_are_replaced(eclusa, crowd, serve):
    proxy = serve(crowd.rules, "--workers", "2")

    with crowd.at(proxy):
        for number in 0, 1, 0:
            kill_workers(proxy, [proxy.status()["workers"][number]])
            crowd.advance()
        with crowd.in_mid_reply() as begun:
            kill_workers(proxy, proxy.status()["workers"])
        crowd.advance()

    assert crowd.failures == {crowd.outcomes[path] for path in begun} == {"cut"}
    wait_for(lambda: not proxy.status()["connections"], "every connection to end")
    assert (proxy.status()["worker_restarts"], proxy.status()["problems"]) == (5, [])
    eclusa.run("log", "verify")


def test_a_keeper_killed_under_load_takes_all_with_it_and_the_next_carries_on(eclusa, crowd, serve):
    def kill_keeper():
        family = Family(proxies[-1].process.pid)
        proxies[-1].process.kill()
        proxies[-1].process.wait()
        assert not family.survivors()

    def start_again():
        proxies.append(serve(crowd.rules, "--workers", "2", "--listen", proxies[0].listeners[0]))
        crowd.advance()

    proxies = [serve(crowd.rules, "--workers", "2")]

    with crowd.at(proxies[0]):
        kill_keeper()
        start_again()
        with crowd.in_mid_reply() as begun:
            kill_keeper()
        start_again()

    assert {crowd.outcomes[path] for path in begun} <= crowd.failures <= {"cut", "shutting_down"}
    assert proxies[-1].status()["problems"] == []
    eclusa.run("log", "verify")


def test_a_keeper_that_stalls_under_load_fails_no_request_and_loses_no_record(crowd, serve):
    proxy = serve(crowd.rules)

    with crowd.at(proxy):
        with stopped([proxy.process.pid]):
            crowd.advance()
        crowd.advance()

    proxy.stop()
    assert not crowd.failures
    crowd.assert_recorded()


def test_a_reload_whose_compiler_is_killed_leaves_the_old_policy(eclusa, crowd, serve):
    def newcomers():
        return set(descendants(keeper)) - set(workers)

    proxy = serve(crowd.rules)
    keeper, workers = proxy.process.pid, proxy.status()["workers"]

    with crowd.at(proxy):
        eclusa.policy_file.unlink()
        os.mkfifo(eclusa.policy_file)  # on which the compiler waits
        proxy.process.send_signal(signal.SIGHUP)
        os.kill(*wait_for(newcomers, "the compiler"), signal.SIGKILL)
        wait_for(lambda: "did not finish" in proxy.log, "the failure")
        crowd.advance()

    assert not crowd.failures and proxy.status()["warnings"]
    eclusa.policy_file.unlink()
    proxy.reload({"allow": []})
    assert proxy.get(crowd.origins["http1"].url).refusal == (403, "not_allowed")
