package bench

import "testing"

const loopOf10000 = `set -e
export TAG=night
for model in {1..100}; do
  mkdir -p logs/$model
  for seed in $(seq 100); do
    python train.py --model $model --seed $seed > logs/$model/$seed 2>&1
  done
done
`

func BenchmarkScript(b *testing.B) {
	q := cotenant(b, 1)
	q.Run("pause")
	script := q.Write("loop.sh", loopOf10000)
	bound("queueing a script's loop of 10,000", seconds(timed(func() { q.Run("add", "--file", script) })), 2)
}
