mode: hybrid
k: 5  # snippets for each question
chunk_size: 200  # the most words in a snippet
overlap: 50  # the most words shared with the snippet before
model: intfloat/e5-small-v2  # a sentence-transformers name or folder, for dense and hybrid