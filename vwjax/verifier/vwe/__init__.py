"""Kernels of the `vwe` rules. Their arithmetic and tie-breaks are the released scorer's."""
