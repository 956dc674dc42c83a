"""Seeded sites with sensor faults and their ground truth."""
