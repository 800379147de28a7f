"""A live queue to drive by hand or over HTTP. The engine runs its `action_log`, reached only through `transactions`."""
