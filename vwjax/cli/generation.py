"""`vwjax assets generate`"""

import functools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.clients.asking import Asker
from vwjax.clients.chat import UnansweredError
from vwjax.clients.connect import connect
from vwjax.clients.gemini import GeminiClient
from vwjax.clients.hunyuan import HunyuanClient
from vwjax.synthesis.assets.likeness import DEFAULT_ENCODER, LEAST_LIKENESS
from vwjax.synthesis.assets.pipeline import Pipeline, RejectedError
from vwjax.synthesis.assets.wish_list import read_wishes
from vwjax.utils.errors import InputError
from vwjax.utils.files import exclusive
from vwjax.utils.text import printable


@dataclass(frozen=True)
class GenerateOptions:
    """Make new assets from a list of names: a picture of each, a mesh from the picture, a size and
    a card.

    If you run the same command again, it resumes and requests nothing twice. The exit status is 1
    if any row failed.
    """

    list: tyro.conf.Positional[Path]
    """CSV file that has the column name, and any of id, category, description, size, x, y, z, image
    and mesh. Lengths are in metres, and size is the longest side."""
    out: Path
    """Folder of the library, which may have other assets already."""
    mesh_server: str | None = None
    """Address of a Hunyuan3D server, such as http://127.0.0.1:8081. Rows that bring no mesh need
    it."""
    image_model: str = "gemini:gemini-nano-banana-2.1"
    """Gemini model that draws the picture of a row that brings none, as gemini:MODEL[@URL]."""
    describer: str | None = None
    """Model that writes each card, and gives a size where its row has none: gemini:MODEL or
    openai:MODEL[@URL]."""
    texture: bool = True
    """Ask for textured meshes. A Hunyuan3D-2.0 server needs its flag --enable_tex for them."""
    least_likeness: float = LEAST_LIKENESS
    """A mesh whose likeness to its picture is under this cosine is left out."""
    encoder: str = DEFAULT_ENCODER
    """Hub name or folder of the DINOv2 model that compares them."""
    seed: int = 0
    """Seed for the pictures and meshes. With another seed, each is requested again."""
    timeout_s: float = 900
    """Seconds to wait for a mesh."""

    def run(self) -> int:
        wishes, counts = read_wishes(self.list), Counter[str]()
        if not self.describer and (unsized := [wish for wish in wishes if not wish.has_size]):
            raise InputError(f"{unsized[0].place}: it has no size. Give one, or name a --describer")
        if not (-1 <= self.least_likeness <= 1 and self.timeout_s > 0 and 0 <= self.seed < 2**31):
            raise InputError(
                "--least-likeness must be from -1 to 1, --timeout-s above 0, and --seed 0 or more"
            )
        with exclusive(self.out, "command"):
            (pipeline := self._pipeline()).prepare(wishes)
            for wish in wishes:
                try:
                    likeness = pipeline.make(wish)
                    outcome, detail = (
                        "added",
                        "no picture to compare" if likeness is None else f"likeness {likeness:.2f}",
                    )
                except RejectedError as error:
                    outcome, detail = "rejected", str(error)
                except (UnansweredError, InputError) as error:
                    outcome, detail = "failed", str(error)
                counts[outcome] += 1
                print(printable(f"{wish.id}: {outcome}: {detail}"), flush=True)
        print(
            f"{self.out}: "
            + ", ".join(f"{counts[each]} {each}" for each in ("added", "rejected", "failed"))
        )
        return int(counts["failed"] > 0)

    def _pipeline(self) -> Pipeline:
        describer = functools.cache(lambda: Asker(connect(self.describer or "")))
        return Pipeline(
            out=self.out,
            seed=self.seed,
            has_texture=self.texture,
            least_likeness=self.least_likeness,
            encoder=self.encoder,
            painter=functools.cache(self._painter),
            modeller=functools.cache(self._modeller),
            describer=describer if self.describer else None,
        )

    def _painter(self) -> GeminiClient:
        if not (
            self.image_model.startswith("gemini:")
            and isinstance(client := connect(self.image_model), GeminiClient)
        ):
            raise InputError("--image-model: expected gemini:MODEL or gemini:MODEL@URL")
        return client

    def _modeller(self) -> HunyuanClient:
        if not (self.mesh_server or "").startswith(("http://", "https://")):
            raise InputError("a row brings no mesh, so give --mesh-server http://HOST:PORT")
        (client := HunyuanClient(self.mesh_server or "", self.texture, self.timeout_s)).check()
        return client
