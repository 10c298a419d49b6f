"""Turns a network into a program for one engine."""
