"""Timing the fast path beside the plain one."""
