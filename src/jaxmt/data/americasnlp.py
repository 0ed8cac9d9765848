"""Describes the corpora of the AmericasNLP 2021 shared task (Mager et al. 2021).

Each pairs Spanish with one language. Only the test set is the same Spanish text for all of them.
"""

from collections.abc import Collection

from jaxmt.data.named_corpus import NamedCorpus
from jaxmt.errors import JaxmtError

_FOLDERS = {
    "aym": "aymara",
    "bzd": "bribri",
    "cni": "ashaninka",
    "gn": "guarani",
    "hch": "wixarika",
    "nah": "nahuatl",
    "oto": "hñähñu",
    "shp": "shipibo_konibo",
    "tar": "raramuri",
}
_SHA256 = {
    "dev.es-aym.aym": "e1afd18536fb1a66612f4dbf5acea4fc71d527a0621c0e339734cafcce46ae0c",
    "dev.es-aym.es": "4b5a11e297c59831859b0675740b3130f7db1af7c148d30bebd0101ae9abe1f2",
    "dev.es-bzd.bzd": "14b36cbe80e4ef61a8939496675c08cc7ae22c73392fea765cf4bbe4f6de9b14",
    "dev.es-bzd.es": "4a93dac5d011718aae4b8dd5c17db8b1f17366d829a7d9590ca9ac953794b378",
    "dev.es-cni.cni": "90c85ba9bee92e3ff871e3128a6d2f376387978d108538f552d87874b9f35161",
    "dev.es-cni.es": "5ea9455bee5e67f56db261a7969cf410a8f833305afc669cc6d5ee39ef7b10d3",
    "dev.es-gn.es": "4500fc904aaa18850f0a5d80d3907ad6451e69ed9f3e10515ca2143a3d9689e5",
    "dev.es-gn.gn": "3945ada591b651de1b7f5c202b717949ca5fe8bfad4223fe2ce4b51a276b37fc",
    "dev.es-hch.es": "bfdf73ecc6893f53c183a88a704e8d6652a98d2c57c57f739c0015a0815d3931",
    "dev.es-hch.hch": "3fcb208d682c0d8aefd590ff53c8fd72f4de3aee6917003fc829ad6aaf8b749c",
    "dev.es-nah.es": "afa6a92c63c2d80282fae18124aea8ac238528f7da0149363a69b1caa329182d",
    "dev.es-nah.nah": "44a5b439a483d31ab66e6589bf6612d4f84754535c363b0f7af111675fa05bae",
    "dev.es-oto.es": "37aaefe7abb250d37ca3eebfdd2829f6fa2a1461e408704e4dc68d6c9e1324b4",
    "dev.es-oto.oto": "717f6e9a5fbea177ed760aedab50e6597f328b3a92f6a50b87b859d20f48f59a",
    "dev.es-shp.es": "6c2690627f4c2fc62f8782eb14c8b76fc8697c71934887cf9e95ac9cab758a2a",
    "dev.es-shp.shp": "6033791615709eb93f044e5a04d0731ac16b40983fba83d329ecb80a056102f4",
    "dev.es-tar.es": "3386ac0f1e5d27c30dece6233ad74fb13e7cdf68ad3ec3bf695f71d78dc406ad",
    "dev.es-tar.tar": "a24ec7eacb1fd2cfc62e9598b9f335d18e4d509117f028ac259806bd5d05e231",
    "test.aym": "33cc5bd82230eb40d3fd30bbcf58c3f1cc4689e61f4cff0df0c22f8b439db5a3",
    "test.bzd": "92c5124ecbe68be653e51aa91c5375c9baa1ea4e026a37396e07b87cbe6fdea2",
    "test.cni": "9927b2daa5a4d607945cfed06bfd83a83517fa455af31d0753e911d9a0a1e004",
    "test.es": "a30e58fe429dcaeaf17699e38e2e23ffc13722ae530c4c724f9855d26c73aa8f",
    "test.gn": "7d8ed9b0a3382ad22dc88a1858e21f8f28264a19d6f87aca5ae631756618c03a",
    "test.hch": "d03556a5cc49db184a619e4ae1e53e85360c0323fe0bc9310913bc5cd991b430",
    "test.nah": "d3b7c47278a8a646a8359137f6297d3da64687553594ced242f43a96c35b6130",
    "test.oto": "65bfd10b84834976457bd6b0f58b577a16660f50e1a007a5c60cdd5fa6fd7ea8",
    "test.shp": "c33a6fb4faa6203eef24e6e7826262cde10b2ea883f1bd7a88a4d98cacdc6596",
    "test.tar": "4605d394e5259613e104a6f263650ff3469b1af3a8b3fe41f9784b278e975d96",
    "train.es-aym.aym": "42235fe66489bb6314bd1019e02d9b8d382e6c7f651298f0a1c8e4011a6714b9",
    "train.es-aym.es": "6063e43a36c93afa7f703a33318f1476c68554fbac56dc07f2e4bc805eaac678",
    "train.es-bzd.bzd": "22f1a52e3300d1565d455e6fd8c2f0a381709009123695117b16946cfbe7e783",
    "train.es-bzd.es": "65210214c8bfca708e1d037491b6fd9b4babbf0df54752ba47e4aaac9f2908c5",
    "train.es-cni.cni": "dd528a5b61284dde62d1c957a8e7bdbad296f40cb9ed128b592e5aaa9bdf6d84",
    "train.es-cni.es": "d86a5aecc2b9ea0e1ac684cb1984d8fb6420482c8d750d3ed58d04739348002e",
    "train.es-gn.es": "6e32965d6959230c5b4caa3866301241d45b3d414de086b5d8072eccaa80faff",
    "train.es-gn.gn": "26b918183bf3129ed930eb59c1fbeec7e82326ad7e6b90ac9cd3c1d48b751c4b",
    "train.es-hch.es": "ae9912c61984e6cd6552e15d68b47adcec4c3643c47ed74afd6c50a4135136a6",
    "train.es-hch.hch": "f5cd835f25e11bb9f23a628c2b40e739cd36395d34054c16bf2c76b42585dc03",
    "train.es-nah.es": "66625048d2c5c4bef3adda1b6ae9986e585469b0f5c6e1a7274fad2e10707c3a",
    "train.es-nah.nah": "f41df0f2227eca674cac761e0926ac5e0fd1449ee70022a698e0cb0a0f9ea3d2",
    "train.es-oto.es": "81a42f5a8d70852d6096dacc1b0c6f737a3d88dfd2d7401049ca24245db86c3c",
    "train.es-oto.oto": "0926c0ec0b7e4650c7a38b44403f597ad391de5fbb4ba456bf174ab75e6c8a67",
    "train.es-shp.es": "ebcdb6d9810f22312731cdd93a1b4787c99ef87be2b4001788920e1c2cbd5f2b",
    "train.es-shp.shp": "50e4c69406ebe3410ac31730c550df3fa15434f52a0a92193211ab8216ea88d5",
    "train.es-tar.es": "2d06c4735569548b1d2acde150d851a023f2f6f659237c4e206f4a715efbf418",
    "train.es-tar.tar": "6b65d3dc3384fe901032d4cfef83bba09df548f9d00421b9268d0e73684e8402",
}


class _AmericasNlp(NamedCorpus):
    """Names the training and validation files by their pair, as in `train.es-gn.es`."""

    def stems_for(self, languages: Collection[str]) -> dict[str, str]:
        """Return the stems of the one corpus that has these languages."""
        others = _FOLDERS.keys() & set(languages)
        if len(others) != 1:
            raise JaxmtError(
                f"americasnlp2021 pairs es with one of {', '.join(_FOLDERS)}. Name such a pair "
                "in `source` and `target`, or beside translated_by in `languages`."
            )
        (other,) = others
        return {split: stem.format(other=other) for split, stem in self.stems.items()}

    def path_on_host(self, stem: str, language: str) -> str:
        """Return a file's path in its language's folder, or in that of the test set."""
        split, _, other = stem.partition(".es-")
        folder = f"data/{_FOLDERS[other]}-spanish" if other else "test_data"
        return self.path.format(folder=folder, stem=split, language=language)


AMERICASNLP_2021 = _AmericasNlp(
    path=(
        "AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849"
        "/{folder}/{stem}.{language}"
    ),
    stems={"train": "train.es-{other}", "valid": "dev.es-{other}", "test": "test"},
    sha256=_SHA256,
)
