"""The heads and fine-tuning, on tiny random encoders."""

import random
from dataclasses import replace

import pytest
import torch
import transformers
from toys import LEXICON

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.understanding import fine_tuning
from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.heads import ChoiceHead, TokenHead
from creole_mt.tasks.understanding.pretrained import PretrainedEncoder, sliced_embedding
from creole_mt.tasks.understanding.tasks import TASKS

WORDS = list(LEXICON)
pytestmark = pytest.mark.parametrize("encoder", ["Bert", "XLMRoberta"], indirect=True)


@pytest.fixture
def pretrained(encoder, monkeypatch):
    for module in ("pretrained", "fine_tuning"):
        monkeypatch.setattr(f"creole_mt.tasks.understanding.{module}.has_native_bf16", lambda device: False)
    return PretrainedEncoder(str(encoder), "cpu")


def test_sentence_vectors_do_not_depend_on_the_batch(pretrained, encoder):
    texts, model = (
        ["chen dlo kay pen", "chat", "dife wouj", "chat"],
        transformers.AutoModel.from_pretrained(encoder),
    )
    alone = [model(torch.tensor([row["input_ids"]]))[0].mean(1) for row in pretrained.encode(texts)]
    torch.testing.assert_close(
        torch.tensor(pretrained.sentence_vectors(texts)), torch.cat(alone), atol=1e-5, rtol=0
    )


def test_training_some_rows_is_training_the_whole_encoder(encoder):
    ids, models = torch.tensor([[0, 30, 27, 2], [0, 33, 2, 1]]), []
    for rows in (ids.tolist(), [range(55)]):
        torch.manual_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=6)
        with sliced_embedding(model, rows):
            optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
            for _ in range(3):
                model(ids, ids != 1, labels=torch.tensor([1, 4])).loss.backward()
                optimizer.step()
        models.append(model)
    untrained = transformers.AutoModel.from_pretrained(encoder).get_input_embeddings()(ids)
    torch.testing.assert_close(*(model(ids, ids != 1).logits for model in models))
    assert not torch.equal(models[0].get_input_embeddings()(ids), untrained)


def test_each_tag_is_on_its_word_s_first_piece_however_long_the_sentence(pretrained):
    words = ("chen-dlo-kay", "\u200b", *WORDS[:9], "pen.chat")  # five pieces, none, one each, three
    tags = tuple(map(str, range(len(words))))
    rows = TokenHead(pretrained, tags, 6).training_rows([Example(words, tags)] * 2)
    tagged = [
        (pretrained.tokenizer.convert_ids_to_tokens(id), tag)
        for row in rows
        for id, tag in zip(row["input_ids"], row["labels"], strict=True)
        if tag >= 0
    ]
    assert tagged == [("chen", 0), *zip(WORDS[:9], range(2, 11), strict=True), ("pen", 11)] * 2
    assert max(len(row["input_ids"]) for row in rows) == 6


def test_the_story_is_shortened_and_the_option_never_is(pretrained):
    def pieces(option):
        story = "kay kay kay. " * 30 + "chen dlo pen."
        (row,) = ChoiceHead(pretrained, [], 16).rows([Example((story, "chen"), "A", {"A": option})])
        return " ".join(pretrained.tokenizer.convert_ids_to_tokens(row["input_ids"]))

    assert (
        pieces("dlo").endswith("chen dlo pen [UNK] [SEP] chen dlo [SEP]") and len(pieces("dlo").split()) <= 16
    )
    assert pieces("dlo " * 25).endswith("chen" + " dlo" * 25 + " [SEP]")
    with pytest.raises(CreoleMTError, match="too long"):
        pieces("dlo " * 40)


def toy(task, rng):
    words = rng.sample(WORDS, 4)
    if task == "ner":
        return Example(tuple(words), tuple("B-X" if word in WORDS[:4] else "O" for word in words))
    right = rng.choice("ABC")
    options = {letter: rng.choice(WORDS[:3] if letter == right else WORDS[3:]) for letter in "ABC"}
    return Example((" ".join(rng.sample(WORDS[3:], 3)), "kay"), right, options)


@pytest.mark.parametrize("task", ["ner", "mctest"])
def test_a_head_learns(pretrained, task):
    rng, task = random.Random(0), TASKS[task]
    train, dev, test = ([toy(task.name, rng) for _ in range(size)] for size in (160, 10, 30))
    config = replace(task.presets["cpu"], learning_rate=5e-3, head_rate_factor=1, batch_size=8, epochs=3)
    assert (
        task.metric.score(test, fine_tuning.fine_tune(pretrained, task, train, dev, config).predict(test))
        > 90
    )


def test_the_paper_s_protocol_trains_the_head_alone_for_an_epoch(pretrained):
    task, train = TASKS["ner"], [toy("ner", random.Random(seed)) for seed in range(40)]
    before = pretrained.load(transformers.AutoModel).encoder.state_dict()
    for epochs in (1, 2):
        model = fine_tuning.fine_tune(
            pretrained, task, train, [], replace(task.presets["paper"], epochs=epochs)
        ).model
        after = model.base_model.encoder.state_dict()
        assert all(torch.equal(after[name], before[name]) for name in before) == (epochs == 1)


def test_a_head_that_knows_the_labels_keeps_their_order(encoder):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder, id2label={0: "YES", 1: "NO"}
    )
    model.save_pretrained("tuned")
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained("tuned")
    train, task = [Example(("chen", "dlo"), "no"), Example(("kay", "kay"), "yes")], TASKS["nli"]
    config = replace(task.presets["cpu"], epochs=1)
    tuned = fine_tuning.fine_tune(PretrainedEncoder("tuned", "cpu"), task, train, [], config)
    assert tuned.head.labels == ["yes", "no"]
