"""Builders for minimal PDF and Office files."""

import io
import re
import zipfile

import xlsxwriter
from python_calamine import CalamineWorkbook

PDF_SCANNED_PAGE = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
PDF_ENCRYPTION_TRAILER = (
    f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >>"
)
_RELS_URI = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_NAMESPACES = f'xmlns="urn:main" xmlns:r="{_RELS_URI}"'


def make_pdf_text_page(*lines):
    """Return the content stream of a PDF page that shows `lines`."""
    return "BT /F 10 Tf 12 TL 50 750 Td " + " ".join(f"({line}) '" for line in lines) + " ET"


def make_pdf(*pages, annotations=(), trailer=""):
    """`pages` are content streams. `annotations` are dictionary entries for the first page."""
    first_page = 4 + len(annotations)
    kids = " ".join(f"{first_page + 2 * index} 0 R" for index in range(len(pages)))
    references = " ".join(f"{4 + index} 0 R" for index in range(len(annotations)))
    form = f"/AcroForm << /Fields [{references}] >>" if annotations else ""
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {form} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 612 792] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        *(f"<< /Type /Annot /Rect [9 9 99 29] {entries} >>" for entries in annotations),
    ]
    for content in pages:
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R /Annots [{references}]"
            " /Resources << /Font << /F 3 0 R >> >> >>"
        )
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
        references = ""
    file = io.StringIO()
    file.write("%PDF-1.4\n")
    xref_table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        xref_table += f"{file.tell():010} 00000 n \n"
        file.write(f"{number} 0 obj\n{body}\nendobj\n")
    footer = (
        f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\nstartxref\n{file.tell()}"
    )
    return f"{file.getvalue()}{xref_table}{footer}\n%%EOF\n".encode()


def make_zip(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def read_zip(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def make_paragraph(text):
    return f"<p><r><t>{text}</t></r></p>"


def make_docx(body, **extra_parts):
    """`extra_parts` maps a relationship type, such as `footnotes`, to the XML of its part."""
    parts = _make_base_parts(
        "word/document.xml", _make_xml_part("document", f"<body>{body}</body>")
    )
    parts["word/_rels/document.xml.rels"] = _make_relationships(
        {kind: f"{kind}.xml" for kind in extra_parts}
    )
    for kind, content in extra_parts.items():
        parts[f"word/{kind}.xml"] = _make_xml_part(kind, content)
    return make_zip(parts)


def make_pptx(*slides):
    """Each slide is `(text, notes)`. Part numbers descend, as in a reordered presentation."""
    numbers = range(len(slides), 0, -1)
    order = "".join(f'<sldId r:id="slide{number}" id="{number}"/>' for number in numbers)
    parts = _make_base_parts(
        "ppt/presentation.xml", _make_xml_part("presentation", f"<sldIdLst>{order}</sldIdLst>")
    )
    relationships = {f"slide{number}": f"slide{number}.xml" for number in numbers}
    parts["ppt/_rels/presentation.xml.rels"] = _make_relationships(relationships)
    for number, (text, notes) in zip(numbers, slides, strict=True):
        parts[f"ppt/slide{number}.xml"] = _make_xml_part("sld", make_paragraph(text))
        parts[f"ppt/_rels/slide{number}.xml.rels"] = _make_relationships(
            {"notesSlide": f"notes{number}.xml"}
        )
        parts[f"ppt/notes{number}.xml"] = _make_xml_part("notes", make_paragraph(notes))
    return make_zip(parts)


def make_xlsx(**sheets):
    """Each sheet is a list of rows or a callback on the worksheet. Formulas get no cached value."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "d/m/yy"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            if callable(rows):
                rows(sheet)
                continue
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    parts = read_zip(file.getvalue())
    return make_zip(
        {name: xml.replace(b"</f><v>0</v>", b"</f><v/>") for name, xml in parts.items()}
    )


def read_xlsx_cells(path, index=0):
    workbook = CalamineWorkbook.from_path(path)
    return workbook.get_sheet_by_index(index, load_merged_cells=False).to_python()


def _make_base_parts(main_part_name, content):
    return {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": _make_relationships({"officeDocument": main_part_name}),
        main_part_name: content,
    }


def _make_xml_part(tag, content):
    return f"<{tag} {_NAMESPACES}>{content}</{tag}>"


def _make_relationships(targets):
    entries = [
        f'<Relationship Id="{key}" Target="{target}"'
        f' Type="{_RELS_URI}/{re.sub("[0-9]", "", key)}"/>'
        for key, target in targets.items()
    ]
    return f"<Relationships>{''.join(entries)}</Relationships>"
