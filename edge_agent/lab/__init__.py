"""The workstation side: reading files, training, compiling and replay."""
