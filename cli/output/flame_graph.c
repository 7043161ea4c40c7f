/* A flame graph in one SVG file. It is whole without its script, which adds zooming and searching. */
#include "base/text.h"
#include "cli/output/profile_formats.h"
#include "cli/profile/flame.h"

#include <stdlib.h>
#include <string.h>

enum {
    WIDTH = 1200,
    ROW = 17,
    MARGIN = 8,
    FOOT = 48,
    NARROWEST = 10000,   /* frames with less than one sample in this many are left out */
    SHORTEST_LABEL = 24, /* pixels */
};

static const char style[] = "<style>text{font:12px sans-serif;fill:#111}#frames text{pointer-events:none}"
                            "#frames svg,#search{cursor:pointer}#frames rect{stroke:#fff;stroke-width:.7}"
                            "#frames svg:hover rect{stroke:#000}.found rect{fill:#d77be8}.caller rect{opacity:.5}"
                            "</style>\n";

/* It reads names only as the text of elements. */
static const char script[] =
    "<script><![CDATA[\n"
    "const frames = [...document.querySelectorAll('#frames svg')].map(node => ({node, name: "
    "node.lastChild.textContent,\n"
    "  start: +node.dataset.start, total: +node.dataset.total, y: +node.getAttribute('y')}));\n"
    "const note = document.getElementById('note'), finder = document.getElementById('search');\n"
    "function zoom(to) {\n"
    "  for (const f of frames) {\n"
    "    const left = Math.max(f.start, to.start), right = Math.min(f.start + f.total, to.start + to.total);\n"
    "    const share = Math.max(right - left, 0) / to.total;\n"
    "    f.node.setAttribute('x', 100 * (left - to.start) / to.total + '%');\n"
    "    f.node.setAttribute('width', 100 * share + '%');\n"
    "    f.node.classList.toggle('caller', f.y > to.y);\n"
    "    f.node.lastChild.setAttribute('visibility', share * innerWidth < 24 ? 'hidden' : 'visible');\n"
    "  }\n"
    "}\n"
    "for (const f of frames) {\n"
    "  f.node.onclick = () => zoom(f);\n"
    "  f.node.onmouseenter = () => note.textContent = f.node.firstChild.textContent;\n"
    "}\n"
    "function search(text) {\n"
    "  let found = 0, end = 0;\n"
    "  for (const f of frames)\n"
    "    if (f.node.classList.toggle('found', !!text && f.name.includes(text)) && f.start >= end)\n"
    "      found += f.total, end = f.start + f.total;\n"
    "  finder.textContent = text ? `${text}: ${(100 * found / frames[0].total).toFixed(1)}%` : 'Search';\n"
    "}\n"
    "finder.onclick = () => search(prompt('Find functions whose names contain'));\n"
    "onload = () => scrollTo(0, document.documentElement.getBoundingClientRect().height);\n"
    "]]></script>\n";

/* Warm colours that depend only on the name; grey for threads and marks. */
static void print_fill(struct buffer *out, const struct flame *flame)
{
    uint32_t hash = 0;
    for (const char *c = flame->name; *c; c++)
        hash = hash_u64(hash + (uint8_t)*c);
    if (flame->depth <= 1 || flame->name[0] == '[')
        buffer_add_string(out, "#ccc");
    else
        buffer_printf(out, "#%02x%02x%02x", 235 + hash % 21, 120 + (hash >> 8) % 100, 60 + (hash >> 16) % 40);
}

/* A nested <svg> clips its label, at any zoom. */
static void print_flame(struct buffer *out, const struct flame *flame, uint64_t all, unsigned rows)
{
    double share = (double)flame->total / (double)all;
    buffer_printf(
        out,
        "<svg x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\" data-start=\"%llu\" data-total=\"%llu\"><title>",
        100 * (double)flame->start / (double)all, MARGIN + (rows - 1 - flame->depth) * ROW, 100 * share, ROW,
        (unsigned long long)flame->start, (unsigned long long)flame->total);
    text_escape_xml(out, flame->name);
    buffer_printf(out, " (%llu samples, %.2f%%)</title><rect width=\"100%%\" height=\"%d\" fill=\"",
                  (unsigned long long)flame->total, 100 * share, ROW);
    print_fill(out, flame);
    buffer_printf(out, "\"/><text x=\"3\" y=\"%d\"%s>", ROW - 4,
                  share * WIDTH < SHORTEST_LABEL ? " visibility=\"hidden\"" : "");
    text_escape_xml(out, flame->name);
    buffer_add_string(out, "</text></svg>\n");
}

static void print_surround(struct buffer *out, const struct tally *tally, unsigned height)
{
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n%s"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                  "<text x=\"6\" y=\"%u\">%s: %llu samples at %u Hz over %.1f s. Click a frame to zoom.</text>\n"
                  "<text id=\"search\" x=\"99.5%%\" y=\"%u\" text-anchor=\"end\">Search</text>\n"
                  "<text id=\"note\" x=\"6\" y=\"%u\"/>\n<g id=\"frames\">\n",
                  height, style, height - 10, tally->is_wall ? "Wall-clock time" : "CPU time",
                  (unsigned long long)tally->samples, tally->rate, (double)tally->duration_ns / 1e9, height - 10,
                  height - 30);
}

bool output_flame_graph(struct printer *printer, const struct tally *tally)
{
    flame_list flames = {0};
    bool ok = flame_lay_out(tally, &flames);
    size_t kept = 0;
    unsigned rows = 1;
    for (size_t i = 0; i < flames.count; i++) {
        if (flames.items[i].total >= tally->samples / NARROWEST) {
            flames.items[i].depth++;
            rows = MAX(rows, flames.items[i].depth + 1);
            flames.items[kept++] = flames.items[i];
        }
    }
    print_surround(&printer->text, tally, MARGIN + rows * ROW + FOOT);
    if (tally->samples > 0)
        print_flame(&printer->text, &(struct flame){.name = "all", .total = tally->samples}, tally->samples, rows);
    for (size_t i = 0; i < kept && printer_drain(printer); i++)
        print_flame(&printer->text, &flames.items[i], tally->samples, rows);
    buffer_printf(&printer->text, "</g>\n%s</svg>\n", script);
    free(flames.items);
    return ok;
}
