"""Print a `Kernel` as LLVM IR or C, build it, and load it. Nothing here knows what a tree is."""
