"""The pages about experiments: home, history, results, actions, downloads and status."""
