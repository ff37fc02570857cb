"""Draws a terminal's cells as a picture of a window. Needs Pillow, pyte and the JetBrains Mono font."""

import functools
import subprocess

import pyte
from PIL import Image, ImageColor, ImageDraw, ImageFont

Rgb = tuple[int, int, int]

FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, BASELINE = 25, 15, 32, 25
MARGIN, TITLE_BAR, CORNER = 22, 44, 16
# What the pictured terminal shows for its own colours, under pyte's names.
PALETTE = {
    "black": "15171c",
    "red": "f0626e",
    "green": "8ccf7e",
    "brown": "e5c76b",
    "blue": "67b0e8",
    "magenta": "c47fd5",
    "cyan": "6cc9d2",
    "white": "d8dade",
}

# pyte has no dim attribute, and the screen never blinks.
pyte.graphics.TEXT[2] = "+blink"


@functools.cache
def font(bold: bool) -> ImageFont.FreeTypeFont:
    pattern = f"JetBrains Mono:style={'Bold' if bold else 'Regular'}"
    path = subprocess.check_output(["fc-match", "--format=%{file}", pattern], text=True)
    if "JetBrains" not in path:
        raise SystemExit("JetBrains Mono is not installed (Debian: fonts-jetbrains-mono)")
    return ImageFont.truetype(path, FONT_SIZE)


def rgb(colour: str, default: str) -> Rgb:
    name = default if colour == "default" else colour
    red, green, blue, *_ = ImageColor.getrgb("#" + PALETTE.get(name, name))
    return red, green, blue


def mix(one: Rgb, other: Rgb, share: float) -> Rgb:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(one, other, strict=True))
    return red, green, blue


def colours(cell: pyte.screens.Char) -> tuple[Rgb, Rgb]:
    ink, paper = rgb(cell.fg, "white"), rgb(cell.bg, "black")
    if cell.reverse:
        ink, paper = paper, ink
    return mix(ink, paper, 0.42 if cell.blink else 0), paper


def picture(screen: pyte.Screen, title: str) -> Image.Image:
    paper = rgb(screen.buffer[2][0].bg, "black")
    ink = (128, 134, 150)
    size = (screen.columns * CELL_WIDTH + 2 * MARGIN, screen.lines * CELL_HEIGHT + TITLE_BAR + MARGIN)
    image = Image.new("RGBA", size)
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((0, 0, size[0] - 1, size[1] - 1), CORNER, fill=paper, outline=mix(paper, ink, 0.4))
    for dot in range(3):
        draw.circle((MARGIN + 8 + dot * 26, TITLE_BAR // 2), 7, fill=mix(paper, ink, 0.45))
    draw.text((size[0] // 2, TITLE_BAR // 2), title, ink, font(False).font_variant(size=19), anchor="mm")
    cells = [
        (MARGIN + column * CELL_WIDTH, TITLE_BAR + row * CELL_HEIGHT, screen.buffer[row][column])
        for row in range(screen.lines)
        for column in range(screen.columns)
    ]
    for x, y, cell in cells:
        draw.rectangle((x, y, x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1), fill=colours(cell)[1])
    for x, y, cell in cells:
        ink = colours(cell)[0]
        draw.text((x, y + BASELINE), cell.data, ink, font(cell.bold), anchor="ls")
        if cell.underscore:
            draw.line((x, y + BASELINE + 3, x + CELL_WIDTH, y + BASELINE + 3), ink)
    return image
