"""Each trainer adds its number, from 1, to a sum."""

import paddle
import paddle.distributed as dist

dist.init_parallel_env()
total = paddle.to_tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"sum {int(total)}")
