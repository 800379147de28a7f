"""Audits on the site: starting one, and looking closer at what it found."""
