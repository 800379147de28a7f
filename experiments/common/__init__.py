"""What several parts of the app share, and that depends on none of them."""
