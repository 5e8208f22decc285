mode: lexical
k: 5
chunk_size: 200
overlap: 50
model: null
