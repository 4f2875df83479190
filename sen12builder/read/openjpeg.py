"""Decodes a window of a JPEG 2000 codestream.

Decoding is most of what a JP2 costs, and a site covers a small part of its tiles. OpenJPEG can pass over the rest,
but neither imagecodecs nor GDAL offers that. So this calls the copy that imagecodecs has loaded.
"""

import ctypes
import functools
import io
from contextlib import ExitStack
from ctypes import POINTER, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

import imagecodecs
import numpy as np

from sen12builder.bands import Array
from sen12builder.net.fetch import UndecodableError

_BARE_CODESTREAM = 0
# More than `opj_dparameters_t` takes. OpenJPEG fills it with its defaults.
_PARAMETER_BYTES = 16 << 10
_END_OF_STREAM = c_size_t(-1).value
_Read = ctypes.CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_void_p)


class _Component(ctypes.Structure):
    """The start of `opj_image_comp_t`."""

    _fields_ = (("step", c_uint32 * 2), ("size", c_uint32 * 2), ("others", c_uint32 * 7), ("data", POINTER(c_int32)))


class _Image(ctypes.Structure):
    """The start of `opj_image_t`."""

    _fields_ = (("extent", c_uint32 * 4), ("count", c_uint32), ("colours", c_int), ("components", POINTER(_Component)))


# The result of each function, and then its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "opj_stream_create": (c_void_p, c_size_t, c_int),
    "opj_stream_set_read_function": (None, c_void_p, _Read),
    "opj_stream_set_user_data_length": (None, c_void_p, c_uint64),
    "opj_stream_destroy": (None, c_void_p),
    "opj_create_decompress": (c_void_p, c_int),
    "opj_destroy_codec": (None, c_void_p),
    "opj_set_default_decoder_parameters": (None, c_void_p),
    "opj_setup_decoder": (c_int, c_void_p, c_void_p),
    "opj_read_header": (c_int, c_void_p, c_void_p, POINTER(POINTER(_Image))),
    "opj_set_decode_area": (c_int, c_void_p, POINTER(_Image), c_int32, c_int32, c_int32, c_int32),
    "opj_decode": (c_int, c_void_p, c_void_p, POINTER(_Image)),
    "opj_image_destroy": (None, POINTER(_Image)),
}


def decode_window(codestream: bytes, corner: tuple[int, int], rows: range, columns: range) -> Array:
    """A window of a one-band image whose first pixel is at the row and column `corner`."""
    if library := _library():
        return _decode_area(library, codestream, rows, columns)
    try:
        pixels: Array = imagecodecs.jpeg2k_decode(codestream)
    except RuntimeError as error:
        raise UndecodableError(f"a tile does not decode ({error})") from None
    top, left = corner
    return pixels[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]


@functools.cache
def _library() -> ctypes.CDLL | None:
    """None where OpenJPEG is linked into imagecodecs without its names, as on Windows."""
    try:
        from imagecodecs import _jpeg2k

        library = ctypes.CDLL(_jpeg2k.__file__)
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype = result
            function.argtypes = arguments
    except (AttributeError, ImportError, OSError):
        return None
    # The structures above are those of version 2.
    return library if imagecodecs.jpeg2k_version().startswith("openjpeg 2.") else None


def _decode_area(library: ctypes.CDLL, codestream: bytes, rows: range, columns: range) -> Array:
    source = io.BytesIO(codestream)

    def read(buffer: int, length: int, _: int) -> int:
        return source.readinto((ctypes.c_char * length).from_address(buffer)) or _END_OF_STREAM

    callback = _Read(read)
    with ExitStack() as stack:
        stream = library.opj_stream_create(len(codestream), 1)
        stack.callback(library.opj_stream_destroy, stream)
        library.opj_stream_set_read_function(stream, callback)
        library.opj_stream_set_user_data_length(stream, len(codestream))
        codec = library.opj_create_decompress(_BARE_CODESTREAM)
        stack.callback(library.opj_destroy_codec, codec)
        parameters = ctypes.create_string_buffer(_PARAMETER_BYTES)
        library.opj_set_default_decoder_parameters(parameters)
        image = POINTER(_Image)()
        stack.callback(library.opj_image_destroy, image)
        is_decoded = (
            library.opj_setup_decoder(codec, parameters)
            and library.opj_read_header(stream, codec, ctypes.byref(image))
            and library.opj_set_decode_area(codec, image, columns.start, rows.start, columns.stop, rows.stop)
            and library.opj_decode(codec, stream, image)
        )
        band = image.contents.components[0] if is_decoded else None
        if band is None or not band.data or tuple(band.size) != (len(columns), len(rows)):
            raise UndecodableError("a tile does not decode")
        return np.ctypeslib.as_array(band.data, (len(rows), len(columns))).copy()
