// Parsing of typed numbers, and of tables pasted from a spreadsheet.

/** @import { SurveyRow } from "./types.js" */

const NUMBER_PATTERN = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
/** A number with thousands separators, which its decimal separator makes unambiguous. */
const GROUPED_NUMBER_PATTERN = /^[-−]?\d{1,3}([,.'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+$/;
const AXIS_HEADER_PATTERNS = ["x|e|east|easting", "y|n|north|northing", "z|h|height|elev|elevation|alt|altitude"].map(
  (names) => new RegExp(`^(${names})s?($|[\\W_])`, "i"),
);
const NAME_HEADER_PATTERN = /^(name|point|id)/i;
/** Labels of the summary rows that a spreadsheet or an instrument's report adds below or between the points. */
const SUMMARY_LABEL_PATTERN =
  /^((grand|sub)[\s-]?)?(totals?|sums?|count|mean|average|avg|median|min(imum)?|max(imum)?|st(d|andard)\.?\s?dev(iation)?)\.?\s*(:.*)?$/i;
const UNIT_SUFFIX_PATTERN = /\s*[([][^)\]]*[)\]]/g;
const WHITESPACE_DELIMITER = "\\s+";
/** Column indices of the name, x, y and z in a table without a header. */
const DEFAULT_COLUMNS = [0, 1, 2, 3];

/**
 * Returns the source of a regular expression: tab or semicolon if `line` has one, else comma, else whitespace.
 * @param {string} line
 */
function detectDelimiter(line) {
  const unquotedText = line.replace(/"[^"]*"/g, "");
  if (/[\t;]/.test(unquotedText)) return "[\\t;]";
  return unquotedText.includes(",") ? "," : WHITESPACE_DELIMITER;
}

/** @param {string} line */
function splitCells(line) {
  const delimiter = detectDelimiter(line);
  const text = delimiter === WHITESPACE_DELIMITER ? line.trim() : line;
  const cells = text.split(new RegExp(`${delimiter}(?=(?:[^"]*"[^"]*")*[^"]*$)`));
  return cells.map((cell) => cell.trim().replace(/^"(.*)"$/, "$1"));
}

/**
 * Returns NaN if `cell` is not a number. A decimal comma is accepted.
 * @param {string} cell
 */
function parseNumber(cell) {
  const thousandsSeparator = cell.match(GROUPED_NUMBER_PATTERN)?.[1];
  const ungrouped = thousandsSeparator ? cell.replaceAll(thousandsSeparator, "") : cell;
  const normalized = ungrouped.replace(",", ".").replace("−", "-");
  return NUMBER_PATTERN.test(normalized) ? Number(normalized) : Number.NaN;
}

/** @param {string} cell */
function isNumber(cell) {
  return !Number.isNaN(parseNumber(cell));
}

/**
 * Parses a list of numbers. Empty `text` gives an empty list.
 * @param {string} text
 * @param {number[]} allowedCounts The valid lengths of the list.
 * @param {string} expectedFormat Shown in the error message if `text` is invalid.
 */
export function parseNumberList(text, allowedCounts, expectedFormat) {
  const content = text.replace(/^[[(]|[\])]$/g, "");
  if (!content) return [];
  const cells = allowedCounts.some((count) => count > 1) ? splitCells(content) : [content];
  const values = cells.map(parseNumber);
  if (values.some(Number.isNaN) || !allowedCounts.includes(values.length)) {
    throw new Error(`“${text}”: write it as ${expectedFormat}`);
  }
  return values;
}

/**
 * Parses one point from each line. A header row sets the column order. Titles above it and summary rows are skipped.
 * @param {string} text
 * @returns {SurveyRow[]}
 */
export function parseSurveyTable(text) {
  const rows = text
    .split(/\r?\n/)
    .map((line, index) => ({ line, lineNumber: index + 1, cells: splitCells(line) }))
    .filter(({ cells }) => cells.join(""));
  const firstNumericIndex = rows.findIndex(({ cells }) => cells.filter(isNumber).length > 1);
  const headerCandidates = rows
    .slice(0, firstNumericIndex < 0 ? 1 : firstNumericIndex)
    .map(({ line }) => splitCells(line.replace(UNIT_SUFFIX_PATTERN, "")));
  const headerIndex = headerCandidates.findIndex(findColumns);
  // An unrecognized header is skipped too, unless it has a digit and so may be a point.
  const firstDataIndex = headerIndex < 0 ? Number(!/\d/.test(rows[0]?.line)) : headerIndex + 1;
  const header = headerCandidates[headerIndex] ?? [];
  const headerColumns = findColumns(header);
  const columns = headerColumns ?? DEFAULT_COLUMNS;
  const dataRows = rows.slice(firstDataIndex).filter(({ cells }) => !isSummaryRow(cells, columns[0]));
  if (dataRows.length === 0) throw new Error("There is no point here: write one on each line.");
  const seenNames = new Set();
  return dataRows.map(({ line, lineNumber, cells }) => {
    /** @param {string} message */
    const createLineError = (message) => new Error(`Line ${lineNumber}: ${message}`);
    const [name, ...coordinateCells] = columns.map((column) => cells[column] ?? "");
    const [x, y, z] = coordinateCells.map(parseNumber);
    const isNameDecimal = /^-?\d+[.,]\d+$/.test(name);
    const isHeightMalformed = Number.isNaN(z) && /^-?\d/.test(coordinateCells[2]);
    if (!name || isNameDecimal || Number.isNaN(x + y) || isHeightMalformed) {
      throw createLineError("write a name, x, y and optionally z, as in: kerb 1, 500312.41, 5403118.07, 212.6");
    }
    if (headerColumns && !/[\t;,]/.test(line) && cells.length !== header.length) {
      throw createLineError("its words do not match the heading's one for one: part the columns with commas.");
    }
    const extraNumber = cells.find((cell, column) => isNumber(cell) && !columns.includes(column));
    if (extraNumber && (!headerColumns || headerColumns[3] < 0)) {
      throw createLineError(
        `it is unclear what ${extraNumber} is: leave that column out, or give a heading that names x, y and z.`,
      );
    }
    if (seenNames.has(name)) throw createLineError(`another point is named ${name}: rename one.`);
    seenNames.add(name);
    return { name, xy: [x, y], z: Number.isNaN(z) ? null : z };
  });
}

/**
 * @param {string[]} cells
 * @param {number} nameColumn
 */
function isSummaryRow(cells, nameColumn) {
  const labels = [cells.find(Boolean) ?? "", cells[nameColumn] ?? ""];
  return labels.some((label) => SUMMARY_LABEL_PATTERN.test(label.replace(UNIT_SUFFIX_PATTERN, "")));
}

/**
 * Returns the column indices of the name, x, y and z, with -1 for a missing one, or null if `header` has no x or y.
 * @param {string[]} header
 */
function findColumns(header) {
  if (header.some((cell) => /^(lat|latitude|lon|longitude)$/i.test(cell))) {
    throw new Error("These are latitudes and longitudes: convert them to metres, such as UTM's.");
  }
  const axisColumns = AXIS_HEADER_PATTERNS.map((pattern) => header.findLastIndex((cell) => pattern.test(cell)));
  if (axisColumns[0] < 0 || axisColumns[1] < 0) return null;
  const otherColumns = [...header.keys()].filter((column) => !axisColumns.includes(column));
  const nameColumn = otherColumns.find((column) => NAME_HEADER_PATTERN.test(header[column])) ?? otherColumns[0] ?? -1;
  return [nameColumn, ...axisColumns];
}
