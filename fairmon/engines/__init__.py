"""Engines move rows to the kernel. They know nothing about fairness."""
