"""Each worker adds its number, from 1, to a sum. The strategy reads TF_CONFIG."""

import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
mine = strategy.run(lambda: tf.constant(strategy.cluster_resolver.task_id + 1.0))
print(f"sum {int(strategy.reduce('SUM', mine, axis=None))}")
