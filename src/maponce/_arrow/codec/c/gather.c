/* Scattered rows of a chunked column, copied into the buffers of one array, level by level.
 *
 * Each level has two passes. The first reads only offsets, so the processor can wait for many rows
 * at once, and the second copies. */

#include "codec.h"

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address)
#endif
#define LOOKAHEAD 8

/* Consecutive cells of one chunk, or consecutive bytes of its strings. */
typedef struct {
    const Column *column;
    Extent cells;
} Run;

typedef struct {
    const Column *model; /* any chunk: all have one type */
    Run *runs;
    Py_ssize_t run_count, cell_count;
    Py_ssize_t most_items; /* that 32-bit offsets may span */
} Selection;

#define FOR_EACH_RUN(run, selection)                                                               \
    for (const Run *run = (selection).runs; run < (selection).runs + (selection).run_count; run++)
#define FOR_EACH_ROW(row, run)                                                                     \
    for (Py_ssize_t row = (run)->cells.start; row < (run)->cells.start + (run)->cells.count; row++)

static PyObject *gather(Selection picked);

static bool is_present(const Column *column, Py_ssize_t row)
{
    return !is_null(column, row);
}

static PyObject *gather_bits(Selection picked, bool (*bit_of)(const Column *, Py_ssize_t))
{
    char *bits;
    Py_ssize_t at = 0;
    PyObject *bitmap = new_bitmap(picked.cell_count, &bits);
    if (!bitmap)
        return NULL;
    FOR_EACH_RUN(run, picked) FOR_EACH_ROW(row, run) {
        if (bit_of(run->column, row))
            set_bit(bits, at);
        at++;
    }
    return bitmap;
}

static PyObject *gather_validity(Selection picked)
{
    FOR_EACH_RUN(run, picked)
        if (run->column->validity.buf)
            return gather_bits(picked, is_present);
    Py_RETURN_NONE;
}

static inline const char *start_of(const Run *run, bool are_strings)
{
    if (are_strings || !run->cells.count)
        return bytes_at(run->column, run->cells);
    return value_at(run->column, run->cells.start);
}

static PyObject *gather_data(Selection picked, bool are_strings)
{
    char *next;
    Py_ssize_t width = are_strings ? 1 : picked.model->width;
    PyObject *data = new_buffer(picked.cell_count, width, &next);
    if (!data)
        return NULL;
    FOR_EACH_RUN(run, picked) {
        if (picked.runs + picked.run_count - run > LOOKAHEAD) {
            const char *soon = start_of(run + LOOKAHEAD, are_strings);
            Py_ssize_t size = Py_MIN(run[LOOKAHEAD].cells.count * width, 256);
            for (Py_ssize_t line = 0; line < size; line += 64)
                PREFETCH(soon + line);
        }
        memcpy(next, start_of(run, are_strings), (size_t)(run->cells.count * width));
        next += run->cells.count * width;
    }
    return data;
}

/* Note in `inner` the bytes or items of each picked cell, and write offsets if `edges` is given. */
static int follow_offsets(Selection picked, Selection *inner, char *edges)
{
    const Column *model = picked.model;
    bool is_nested = model->kind == LISTS || model->kind == FIXED_LISTS;
    Py_ssize_t most = model->width == 4 && edges ? picked.most_items : PY_SSIZE_T_MAX / 4;
    *inner = (Selection){is_nested ? model->children : model, NULL, 0, 0, picked.most_items};
    if (!(inner->runs = new_scratch(picked.cell_count, sizeof(Run))))
        return -1;
    FOR_EACH_RUN(run, picked) FOR_EACH_ROW(row, run) {
        Extent extent = {0, 0};
        if (!(edges && is_null(run->column, row)) && find_extent(run->column, row, &extent) < 0)
            return -1;
        if (extent.count > most - inner->cell_count) {
            PyErr_SetString(PyExc_OverflowError, "these rows are too large for one array");
            return -1;
        }
        inner->runs[inner->run_count++] = (Run){is_nested ? run->column->children : run->column, extent};
        int64_t edge = inner->cell_count += extent.count;
        if (edges && model->width == 4)
            ((int32_t *)edges)[inner->run_count] = (int32_t)edge;
        else if (edges)
            ((int64_t *)edges)[inner->run_count] = edge;
    }
    return 0;
}

/* Strings and lists. As with Py_BuildValue's "N", a NULL among the parts fails the whole. */
static PyObject *gather_sized(Selection picked, PyObject *validity)
{
    Kind kind = picked.model->kind;
    Selection inner = {0};
    char *edges = NULL;
    PyObject *offsets = NULL, *content = NULL;
    if (kind != FIXED_LISTS && (offsets = new_buffer(picked.cell_count + 1, picked.model->width, &edges)))
        memset(edges, 0, (size_t)picked.model->width);
    if ((offsets || kind == FIXED_LISTS) && follow_offsets(picked, &inner, edges) == 0)
        content = kind == TEXTS || kind == BYTES ? gather_data(inner, true) : gather(inner);
    PyMem_Free(inner.runs);
    if (kind == FIXED_LISTS)
        return Py_BuildValue("n(N)(N)", picked.cell_count, validity, content);
    const char *format = kind == LISTS ? "n(NN)(N)" : "n(NNN)()";
    return Py_BuildValue(format, picked.cell_count, validity, offsets, content);
}

static PyObject *gather_fields(Selection picked)
{
    Selection inner = picked;
    inner.runs = new_scratch(picked.run_count, sizeof(Run));
    PyObject *fields = inner.runs ? PyTuple_New(picked.model->child_count) : NULL;
    for (Py_ssize_t field = 0; fields && field < picked.model->child_count; field++) {
        inner.model = &picked.model->children[field];
        for (Py_ssize_t at = 0; at < picked.run_count; at++)
            inner.runs[at] = (Run){&picked.runs[at].column->children[field], picked.runs[at].cells};
        PyObject *child = gather(inner);
        if (!child || PyTuple_SetItem(fields, field, child) < 0)
            Py_CLEAR(fields);
    }
    PyMem_Free(inner.runs);
    return fields;
}

/* Returns `(length, buffers, children)`. */
static PyObject *gather(Selection picked)
{
    Py_ssize_t length = picked.cell_count;
    PyObject *validity = gather_validity(picked);
    if (!validity)
        return NULL;
    switch (picked.model->kind) {
    case NULLS: return Py_BuildValue("n(N)()", length, validity);
    case BOOLEANS: return Py_BuildValue("n(NN)()", length, validity, gather_bits(picked, boolean_at));
    case TEXTS:
    case BYTES:
    case LISTS:
    case FIXED_LISTS: return gather_sized(picked, validity);
    case STRUCTS: return Py_BuildValue("n(N)N", length, validity, gather_fields(picked));
    default: return Py_BuildValue("n(NN)()", length, validity, gather_data(picked, false));
    }
}

typedef struct {
    PyObject_HEAD
    PyObject *layouts;
    Column *chunks;
    Py_ssize_t chunk_count;
    int64_t *starts; /* of each chunk, and then the length of the column */
} Gatherer;

static bool same_type(const Column *one, const Column *other)
{
    bool same = one->kind == other->kind && one->width == other->width &&
                one->child_count == other->child_count;
    for (Py_ssize_t child = 0; same && child < one->child_count; child++)
        same = same_type(&one->children[child], &other->children[child]);
    return same;
}

static int place_chunks(Gatherer *self)
{
    if (!(self->starts = new_scratch(self->chunk_count + 1, sizeof *self->starts)))
        return -1;
    bool is_sound = self->chunk_count > 0;
    self->starts[0] = 0;
    for (Py_ssize_t at = 0; is_sound && at < self->chunk_count; at++) {
        self->starts[at + 1] = self->starts[at] + self->chunks[at].length;
        is_sound = same_type(self->chunks, &self->chunks[at]) && self->starts[at + 1] < INT64_MAX / 2;
    }
    if (!is_sound)
        PyErr_SetString(PyExc_ValueError, "a column needs one or more chunks of one type");
    return is_sound ? 0 : -1;
}

static PyObject *gatherer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *layouts;
    if (!PyArg_ParseTuple(args, "O", &layouts))
        return NULL;
    Gatherer *self = (Gatherer *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->layouts = Py_NewRef(layouts);
    if (!(self->chunks = open_columns(layouts, &self->chunk_count)) || place_chunks(self) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void gatherer_dealloc(Gatherer *self)
{
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)self);
    close_columns(self->chunks, self->chunk_count);
    PyMem_Free(self->starts);
    Py_XDECREF(self->layouts);
    PyObject_Free(self);
    Py_DECREF(type);
}

static int locate(const Gatherer *self, int64_t row, Run *run)
{
    if (row < 0 || row >= self->starts[self->chunk_count]) {
        PyErr_Format(PyExc_IndexError, "the column has no row %lld", (long long)row);
        return -1;
    }
    Py_ssize_t chunk = 0;
    for (Py_ssize_t left = self->chunk_count; left > 1; left -= left / 2)
        chunk += self->starts[chunk + left / 2] <= row ? left / 2 : 0;
    *run = (Run){&self->chunks[chunk], {(Py_ssize_t)(row - self->starts[chunk]), 1}};
    return 0;
}

/* take(rows, most_items), where `rows` is a buffer of int64. */
static PyObject *gatherer_take(Gatherer *self, PyObject *args)
{
    Py_buffer rows;
    Py_ssize_t most_items;
    if (!PyArg_ParseTuple(args, "y*n", &rows, &most_items))
        return NULL;
    Py_ssize_t count = rows.len / 8, at = 0;
    Run *runs = new_scratch(count, sizeof *runs);
    while (runs && at < count &&
           locate(self, load_integer((char *)rows.buf + 8 * at, 8, true), &runs[at]) == 0)
        at++;
    Selection picked = {self->chunks, runs, count, count, Py_MIN(most_items, INT32_MAX)};
    PyObject *array = runs && at == count ? gather(picked) : NULL;
    PyMem_Free(runs);
    PyBuffer_Release(&rows);
    return array;
}

static PyMethodDef gatherer_methods[] = {
    {"take", (PyCFunction)gatherer_take, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot gatherer_slots[] = {
    {Py_tp_new, gatherer_new},
    {Py_tp_dealloc, gatherer_dealloc},
    {Py_tp_methods, gatherer_methods},
    {0, NULL},
};

PyType_Spec gatherer_spec = {
    "maponce._arrow.codec._extension.Gatherer", sizeof(Gatherer), 0, Py_TPFLAGS_DEFAULT,
    gatherer_slots,
};
