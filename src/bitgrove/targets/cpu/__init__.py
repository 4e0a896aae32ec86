"""The CPU target: x86-64 and AArch64 tuned, and any other host through generic vectors."""
