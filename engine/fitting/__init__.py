"""Fits an editable scenario to a trace, and checks the fit."""
