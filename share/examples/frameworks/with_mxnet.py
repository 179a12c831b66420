"""Each worker adds its number, from 1, to a sum. Servers and the scheduler never leave the import."""

import mxnet as mx

store = mx.kv.create("dist_sync")
total = mx.nd.array([0])
store.init("sum", total)
store.push("sum", mx.nd.array([store.rank + 1]))
store.pull("sum", out=total)
print(f"sum {int(total.asscalar())}")
