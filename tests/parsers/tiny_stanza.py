"""A real stanza tokenizer, tagger and parser, trained for seconds until they know a few sentences by heart."""

import hashlib
import json
import logging

from depmask.syntax.trees import Tree

KNOWN = [
    Tree(["The", "dog", "barks", "."], [True, True, False, True], [2, 3, 0, 3], ["det", "nsubj", "root", "punct"]),
    Tree(
        ["Cats", "chase", "the", "small", "mice", "."],
        [True, True, True, True, False, True],
        [2, 0, 5, 5, 2, 2],
        ["nsubj", "root", "det", "amod", "obj", "punct"],
    ),
]
_TAGS = {"det": "DET", "nsubj": "NOUN", "root": "VERB", "punct": "PUNCT", "amod": "ADJ", "obj": "NOUN"}
_REPEATS = 8
_CONTRACTION = "1-2\tdon't" + "\t_" * 8 + "\n1\tdo\t_\t_\t_\t_\t0\troot\t_\t_\n2\tn't\t_\t_\t_\t_\t1\tdep\t_\t_\n\n"


def _conllu(tree):
    rows = enumerate(zip(tree.words, tree.heads, tree.deprels, strict=True), 1)
    lines = (
        f"{n}\t{word}\t{word}\t{_TAGS[label]}\t{_TAGS[label]}\t_\t{head}\t{label}\t_\t_\n"
        for n, (word, head, label) in rows
    )
    return "".join(lines) + "\n"


def _character_labels(tree):
    """1 ends a token, and 2 a sentence."""
    ends = ["1"] * (len(tree.words) - 1) + ["2"]
    return "".join(
        "0" * (len(word) - 1) + end + "0" * space
        for word, end, space in zip(tree.words, ends, tree.spaces, strict=True)
    )


def save_tiny_stanza(folder, scratch):
    """Lay the models out as `stanza.download` does, as the package "default"."""
    from stanza.models import lemmatizer, mwt_expander, parser, tagger, tokenizer

    logging.getLogger("stanza").setLevel(logging.ERROR)
    treebank, text, labels = scratch / "train.conllu", scratch / "train.txt", scratch / "train.labels"
    treebank.write_text("".join(map(_conllu, KNOWN * _REPEATS)), encoding="utf-8")
    text.write_text(" ".join(tree.text for tree in KNOWN * _REPEATS) + "\n\n", encoding="utf-8")
    labels.write_text("".join(map(_character_labels, KNOWN * _REPEATS))[:-1] + "\n\n", encoding="utf-8")

    def saving_as(processor):
        return [
            f"--save_dir={folder / 'en' / processor}",
            "--save_name=tiny.pt",
            "--shorthand=en_tiny",
            "--cpu",
        ]

    files = [f"--txt_file={text}", f"--label_file={labels}", f"--dev_txt_file={text}", f"--dev_label_file={labels}"]
    options = (
        "--lang en --steps 80 --lr0 0.02 --emb_dim 8 --hidden_dim 16 --batch_size 4 --max_seqlen 60 --dropout 0 "
        "--unit_dropout 0"
    )
    (scratch / "mwt.json").write_text("[]", encoding="utf-8")
    tokenizer.main([*saving_as("tokenize"), f"--mwt_json_file={scratch / 'mwt.json'}", *files, *options.split()])
    files = [f"--train_file={treebank}", f"--eval_file={treebank}"]
    options = (
        "--lang en --no_pretrain --no_char --hidden_dim 16 --deep_biaff_hidden_dim 16 --num_layers 1 --optim adam "
        "--lr 0.02 --no_second_optim --max_steps 40 --eval_interval 40 --dropout 0 --word_dropout 0"
    )
    tagger.main([*saving_as("pos"), *files, *options.split()])
    parser.main([*saving_as("depparse"), *files, *options.split(), "--no_checkpoint", "--deep_biaff_output_dim=16"])

    lemmatizer.main([*saving_as("lemma"), *files, "--dict_only"])
    (scratch / "mwt.conllu").write_text(_CONTRACTION, encoding="utf-8")
    files = [f"--{name}_file={scratch / 'mwt.conllu'}" for name in ("train", "eval", "gold")]
    mwt_expander.main([*saving_as("mwt"), *files, "--dict_only"])
    return _write_resources(folder)


def _write_resources(folder):
    trained = [path.name for path in (folder / "en").iterdir()]
    english = {
        name: {"tiny": {"md5": hashlib.md5((folder / "en" / name / "tiny.pt").read_bytes()).hexdigest()}}
        for name in trained
    }
    english["packages"] = {"default": dict.fromkeys(trained, "tiny")}
    (folder / "resources.json").write_text(json.dumps({"url": "unused", "en": english}), encoding="utf-8")
    return folder
