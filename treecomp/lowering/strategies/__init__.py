"""The ways to evaluate a forest. Each is written once, as tables and a `Kernel`, and all give the same bits.

`sliced` takes a block of rows at once, by bits or by bytes. `lanes`, `walk` and `branches` take a row at a time.
`planner` chooses among them, by the estimates of `costs`, and `assembly` builds those that it chose.
"""
