"""A real benepar model on a toy T5, the architecture of `benepar_en3`, trained until it knows two trees by heart."""

import string
from types import SimpleNamespace

import torch
import transformers

from depmask.parsers.base import Sentence
from depmask.parsers.benepar import supply_tokenizer_method

KNOWN = {
    "(S (NP (DT The) (NN dog)) (VP (VBZ sleeps) (PP (IN in) (NP (NNP Rome)))) (. .))": Sentence(
        ["The", "dog", "sleeps", "in", "Rome", "."], [True, True, True, True, False, False]
    ),
    "(S (NP (NP (NNS Cats)) (PRN (-LRB- -LRB-) (NP (NNS pets)) (-RRB- -RRB-))) (VP (VBP purr)) (. .))": Sentence(
        ["Cats", "(", "pets", ")", "purr", "."], [True, False, False, True, False, False]
    ),
}
MAX_SUBWORDS = 128


def save_tiny_benepar(folder, predict_tags=True):
    import nltk
    from benepar import nkutil
    from benepar.decode_chart import ChartDecoder
    from benepar.parse_chart import ChartParser

    torch.manual_seed(0)
    words = {word for sentence in KNOWN.values() for word in sentence.words if word.isalpha()}
    pieces = [
        "<pad>",
        "</s>",
        "<unk>",
        "▁",
        *string.ascii_letters,
        *string.punctuation,
        *(f"▁{w}" for w in sorted(words)),
    ]
    tokenizer = transformers.T5Tokenizer(
        vocab=[(piece, -1.0) for piece in pieces], extra_ids=0, model_max_length=MAX_SUBWORDS
    )
    config = transformers.T5Config(
        vocab_size=len(tokenizer), d_model=32, d_kv=16, d_ff=32, num_layers=1, num_heads=2, dropout_rate=0.0
    )
    tokenizer.save_pretrained(folder)
    transformers.T5Model(config).save_pretrained(folder)

    trees = [nltk.Tree.fromstring(f"(TOP {brackets})") for brackets in KNOWN]
    tags = ["UNK", *sorted({tag for tree in trees for _, tag in tree.pos()})]
    hparams = nkutil.HParams(
        use_chars_lstm=False,
        use_pretrained=True,
        pretrained_model=str(folder),
        use_encoder=False,
        d_model=32,
        d_label_hidden=32,
        d_tag_hidden=32,
        predict_tags=predict_tags,
        tag_loss_scale=5.0,
        force_root_constituent=True,
    )
    supply_tokenizer_method()
    model = ChartParser({tag: index for index, tag in enumerate(tags)}, ChartDecoder.build_vocab(trees), None, hparams)
    examples = [
        SimpleNamespace(words=sentence.words, space_after=sentence.spaces, tree=tree, pos=tree.pos)
        for tree, sentence in zip(trees, KNOWN.values(), strict=True)
    ]
    [(_, batch)] = model.encode_and_collate_subbatches(examples, subbatch_max_tokens=1000)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(60 if predict_tags else 0):
        optimizer.zero_grad()
        model.compute_loss(batch).backward()
        optimizer.step()

    (folder / "model.safetensors").unlink()
    config.benepar = model.config
    config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "benepar_model.bin")
    return folder
