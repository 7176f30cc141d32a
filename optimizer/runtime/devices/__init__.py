"""Devices and their allocators."""
