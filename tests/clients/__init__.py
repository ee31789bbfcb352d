"""Real clients, each through `eclusa serve` to a local server whose key it does not hold."""
