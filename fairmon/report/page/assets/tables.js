// Sorting, searching, and cutting a table to what fails. Paper always gets every row.
const MOST_UNSORTED = 8, MOST_UNSEARCHED = 15;
const TONES = ["fail", "inconclusive", "pass", "neutral"];
const byName = new Intl.Collator("en", { numeric: true }).compare;
const searchable = (words) => bare(words).normalize("NFKD").replace(/[\p{M}\p{Cf}]/gu, "").toLowerCase();

// The rows under each subheading are peers, and stay together.
function partsOf(table) {
  const parts = [{ rows: [] }];
  for (const row of table.tBodies[0].rows) {
    if (row.classList.contains("subheading")) parts.push({ heading: row, rows: [] });
    else parts.at(-1).rows.push(row);
  }
  return parts;
}

// A verdict's rank, a number, or text. It is null where a cell has no figure.
function sortKey(cell) {
  const badge = cell?.querySelector(".badge"), words = bare(cell?.firstChild?.textContent ?? "").trim();
  if (badge) return TONES.findIndex((tone) => badge.classList.contains(tone));
  if (!cell?.classList.contains("n")) return words || null;
  const number = words.replaceAll(",", "").replaceAll("−", "-").replace("∞", "1e999").match(/-?\d*\.?\d+(e[-+]?\d+)?/);
  const unit = / billion/.test(words) ? 1e9 : / million/.test(words) ? 1e6 : 1;
  return number ? unit * Number(number[0]) : /^(yes|no)$/.test(words) ? words : null;
}

function sorted(rows, column, sign) {
  const keys = new Map(rows.map((row) => [row, sortKey(row.cells[column])]));
  return rows.toSorted((first, second) => {
    const a = keys.get(first), b = keys.get(second);
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "number" && typeof b === "number" ? a - b : byName(a, b));
  });
}

function addSorting(table, parts) {
  const headers = [...table.tHead.querySelectorAll("th")];
  headers.forEach((header, column) => {
    if (!header.textContent) return;
    header.append(element("button", { onclick: () => {
      const order = !header.ariaSort ? "ascending" : header.ariaSort === "ascending" ? "descending" : null;
      for (const each of headers) each.ariaSort = each === header ? order : null;
      for (const { heading, rows } of parts) {
        if (heading) table.tBodies[0].append(heading);
        for (const row of order ? sorted(rows, column, order === "ascending" ? 1 : -1) : rows) table.tBodies[0].append(row);
      }
    } }, ...header.childNodes));
  });
}

function addFilters(scroll, parts, rows) {
  const fails = (row) => Boolean(row.querySelector(".fail"));
  const search = element("input", { type: "search", placeholder: "Search", ariaLabel: `Search: ${scroll.ariaLabel}`, dir: "auto" });
  const onlyFailing = element("input", { type: "checkbox" }), total = `${rows.length.toLocaleString("en")} rows`;
  const count = element("span", { role: "status" }, total);
  const wordsOf = (row) => row ? Array.from(row.cells, (cell) => cell.textContent).join(" ") : "";
  search.oninput = onlyFailing.onchange = () => {
    const wanted = searchable(search.value).split(/\s+/).filter(Boolean);
    let shown = 0;
    for (const part of parts) {
      const before = shown;
      for (const row of part.rows) {
        // From the start of a word, so that "male" does not find "female". Some scripts have no spaces.
        const words = ` ${searchable(`${wordsOf(part.heading)} ${wordsOf(row)}`)}`;
        const has = (word) => /^[a-z]/.test(word) ? words.split(word).slice(0, -1).some((lead) => /[^a-z]$/.test(lead)) : words.includes(word);
        shown += !row.classList.toggle("cut", !wanted.every(has) || (onlyFailing.checked && !fails(row)));
      }
      part.heading?.classList.toggle("cut", shown === before);
    }
    count.textContent = shown < rows.length ? `${shown.toLocaleString("en")} of ${total}` : total;
  };
  const cut = rows.some(fails) && !rows.every(fails) ? [element("label", {}, onlyFailing, "Only what fails")] : [];
  scroll.before(element("div", { className: "tools" }, search, ...cut, count));
}

function addTableTools(box) {
  const table = box.querySelector("table"), parts = partsOf(table), rows = parts.flatMap((part) => part.rows);
  if (rows.length > MOST_UNSORTED) addSorting(table, parts);
  if (box.classList.contains("long")) addFilters(table.parentNode, parts, rows);
}

document.querySelectorAll(".table").forEach(addTableTools);
