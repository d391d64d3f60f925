"""A tiny sentence encoder with random weights, and reviews whose class one word gives away."""

import numpy as np
import pandas as pd
import torch

VERDICTS = {"bad": "awful", "good": "superb"}
FILLERS = [f"{first}{second}" for first in ("ka", "lo", "mi", "nu") for second in "bdgprs"]
WINDOW, WIDTH = 32, 16


def save_encoder(folder, seed=0):
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    words = ["[UNK]", "[CLS]", "[SEP]", "query", ":", ".", *VERDICTS.values(), *FILLERS]
    tokenizer = Tokenizer(models.WordLevel({word: k for k, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=WIDTH,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        max_position_embeddings=WINDOW,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        BertModel(config).save_pretrained(folder)
    return folder


def reviews(count=90, seed=0):
    rng = np.random.default_rng(seed)
    labels = [list(VERDICTS)[row % 2] for row in range(count)]
    texts = [
        "{} {} {}. {verdict} {verdict} {verdict}. {} {}.".format(
            *rng.choice(FILLERS, 5), verdict=VERDICTS[label]
        )
        for label in labels
    ]
    domains = ["abc"[row // 2 % 3] for row in range(count)]
    return pd.DataFrame({"text": texts, "label": labels, "domain": domains})
