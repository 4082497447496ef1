"""Bash's kernel. It speaks to the guest through paddock_kernel's server."""
