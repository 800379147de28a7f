"""Turns the kernel into machine code, and keeps that code between runs."""
