"""A live queue to drive by hand or over HTTP. `script` is what the engine runs, and `turns` is the one way to it."""
