"""JavaScript's kernel. It speaks to the guest through paddock_kernel's server, and has Node run the
cells: Node can neither make a pipe nor take a signal while it is busy. ../runtime is Node's side.
"""
