"""Keeps a hybrid search fresh from a stream of changes to a shop's catalogue.

pip install . onnxruntime tokenizers huggingface_hub numpy
python examples/change_stream.py

The first run downloads the embedding model, about 90 MB.
"""

import tempfile

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import upwell
from upwell.index import FTS, HnswSq

MODEL = "Xenova/all-MiniLM-L6-v2"
QUESTION = "something to keep my feet dry"

# Each list is what one poll of a queue might return. A title of None is a deletion.
POLLS = [
    [(1, "cotton summer dress"), (2, "leather sandals"), (3, "cast iron frying pan")],
    [(4, "waterproof rubber boots"), (5, "wool scarf")],
    [(4, None), (2, "rain shoes that keep feet dry")],
]

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(text):
    ids = np.array([[token for token in tokenizer.encode(text).ids if token]], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    return model.run(None, inputs)[0][0].mean(axis=0)


with tempfile.TemporaryDirectory() as folder, upwell.connect(folder) as db:
    schema = "id int64, title string, emb vector(384)"
    table = db.create_table("products", schema=schema, primary_key="id")
    table.create_index("emb", config=HnswSq(distance_type="cosine"))
    table.create_index("title", config=FTS())

    for changes in POLLS:
        rows = [
            {"id": key} if title is None else {"id": key, "title": title, "emb": embed(title)}
            for key, title in changes
        ]
        table.apply(rows, deletes=[title is None for _, title in changes])

        # The changes are durable now, and both indexes already answer for them.
        search = table.search(query_type="hybrid").vector(embed(QUESTION)).text(QUESTION)
        print([hit["title"] for hit in search.select(["title"]).limit(2).to_list()])
