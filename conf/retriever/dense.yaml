mode: dense
k: 5
chunk_size: 200
overlap: 50
model: intfloat/e5-small-v2
