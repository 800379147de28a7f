"""The longer lists of flags. They import nothing heavy, so that --help is instant."""
