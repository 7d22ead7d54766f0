import pytest
import torch
import transformers
from toys import CUE_SYNONYMS, LEXICON


@pytest.fixture(scope="session")
def encoder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *(f"unused{n}" for n in range(20))]
    vocab = {piece: id for id, piece in enumerate([*pieces, *LEXICON, *LEXICON.values(), *CUE_SYNONYMS])}
    transformers.BertTokenizer(vocab=vocab, do_lower_case=False).save_pretrained(folder)
    config = getattr(transformers, f"{getattr(request, 'param', 'Bert')}Config")(
        vocab_size=len(vocab), hidden_size=32, num_hidden_layers=1, num_attention_heads=2,
        intermediate_size=64, max_position_embeddings=40, pad_token_id=1,
    )  # fmt: skip
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    return folder
