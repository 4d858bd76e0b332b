"""An XML file, whose root element identifies the cardiograph format."""

import re
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from medts.errors import DataError
from medts.signals.readers.cardiograph import aecg, muse, sierra
from medts.signals.readers.cardiograph.waveforms import assemble_groups
from medts.signals.readers.stored import Stored, check_limit
from medts.signals.readers.text import decode_text

MAX_XML_BYTES = 1 << 26

_PROLOG_BYTES = 1 << 16
_READERS = {"AnnotatedECG": aecg.read_groups, "RestingECG": muse.read_groups, "restingecgdata": sierra.read_groups}
_COMMENT_OR_START_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(?:\w+:)?(\w[\w.-]*)", re.DOTALL)


def open_file(path: Path) -> Stored:
    read_groups = _READERS.get(_read_root_name(path))
    if read_groups is None:
        raise DataError(
            "it is not an HL7 aECG, GE MUSE or Philips Sierra file: expected the root element " + " or ".join(_READERS)
        )
    check_limit("bytes of XML", path.stat().st_size, MAX_XML_BYTES)
    try:
        # The declared encoding is ignored: exporters often declare UTF-16 and write UTF-8. A DTD is never loaded.
        root = fromstring(decode_text(path.read_bytes()).lstrip("\ufeff \t\r\n"))
    except DefusedXmlException:
        raise DataError("it declares XML entities, which are not allowed; export it again without them") from None
    except ParseError as error:
        raise DataError(
            f"it is truncated or corrupt: the XML is not well-formed at line {error.position[0]}; copy it again"
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # remove the namespace
    return assemble_groups(read_groups(root))


def contains_signal(path: Path) -> bool:
    return _read_root_name(path) in _READERS


def _read_root_name(path: Path) -> str:
    """Return the local name of the first element without parsing the document, which may be large or malformed."""
    with path.open("rb") as file:
        prolog = decode_text(file.read(_PROLOG_BYTES))
    return next((match[1] for match in _COMMENT_OR_START_TAG.finditer(prolog) if match[1]), "")
