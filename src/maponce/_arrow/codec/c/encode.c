/* Python values to the buffers of an Arrow array, one level of nesting at a time.
 *
 * Only built-in types are looked into, and the garbage collector is paused. So no Python code runs,
 * no list can change while it is read, and borrowed references stay good.
 *
 * Each function returns `(type, length, buffers, children)`. It declines values by returning NULL
 * with no exception set. */

#include "codec.h"

#define DEEPEST 32

typedef struct {
    PyObject **values;
    Py_ssize_t count;
    int depth;
} Cells;

static PyObject *encode_cells(Cells cells);

static PyObject *validity_of(Cells cells, bool has_nulls)
{
    if (!has_nulls)
        Py_RETURN_NONE;
    char *bits;
    PyObject *bitmap = new_bitmap(cells.count, &bits);
    for (Py_ssize_t at = 0; bitmap && at < cells.count; at++)
        if (cells.values[at] != Py_None)
            set_bit(bits, at);
    return bitmap;
}

/* These take over the references to the buffers. */
static PyObject *flat_array(const char *type, Cells cells, bool has_nulls, PyObject *data)
{
    return Py_BuildValue("sn(NN)()", type, cells.count, validity_of(cells, has_nulls), data);
}

static PyObject *abandon(PyObject *buffer)
{
    Py_XDECREF(buffer);
    return NULL;
}

static PyObject *encode_booleans(Cells cells)
{
    char *bits;
    bool has_nulls = false;
    PyObject *data = new_bitmap(cells.count, &bits);
    if (!data)
        return NULL;
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        PyObject *value = cells.values[at];
        if (value == Py_True)
            set_bit(bits, at);
        else if (value == Py_None)
            has_nulls = true;
        else if (value != Py_False)
            return abandon(data);
    }
    return flat_array("bool", cells, has_nulls, data);
}

static PyObject *encode_integers(Cells cells)
{
    char *bytes;
    bool has_nulls = false;
    PyObject *data = new_buffer(cells.count, sizeof(int64_t), &bytes);
    if (!data)
        return NULL;
    int64_t *numbers = (int64_t *)bytes;
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        PyObject *value = cells.values[at];
        int overflow = 0;
        if (PyLong_CheckExact(value)) {
            numbers[at] = PyLong_AsLongLongAndOverflow(value, &overflow);
        } else {
            numbers[at] = 0;
            has_nulls = true;
        }
        if (overflow || !(PyLong_CheckExact(value) || value == Py_None))
            return abandon(data);
    }
    return flat_array("int64", cells, has_nulls, data);
}

static PyObject *encode_floats(Cells cells)
{
    char *bytes;
    bool has_nulls = false;
    PyObject *data = new_buffer(cells.count, sizeof(double), &bytes);
    if (!data)
        return NULL;
    double *numbers = (double *)bytes;
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        PyObject *value = cells.values[at];
        if (PyFloat_CheckExact(value)) {
            numbers[at] = PyFloat_AsDouble(value);
        } else if (value == Py_None) {
            numbers[at] = 0;
            has_nulls = true;
        } else {
            return abandon(data);
        }
    }
    return flat_array("float64", cells, has_nulls, data);
}

/* NULL for a string with a lone surrogate. */
static inline const char *utf8_of(PyObject *text, Py_ssize_t *size)
{
    const char *bytes = PyUnicode_AsUTF8AndSize(text, size);
    if (!bytes && PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
        PyErr_Clear();
    return bytes;
}

/* How many bytes or items a value holds, or -1 if it is not of the type. */
static inline Py_ssize_t size_of(PyObject *value, PyTypeObject *type)
{
    Py_ssize_t size;
    if (type == &PyUnicode_Type)
        return PyUnicode_CheckExact(value) && utf8_of(value, &size) ? size : -1;
    bool is_alike = Py_TYPE(value) == type || (type == &PyList_Type && PyTuple_CheckExact(value));
    return is_alike ? Py_SIZE(value) : -1;
}

static PyObject *offsets_of(Cells cells, PyTypeObject *type, int32_t **edges, bool *has_nulls)
{
    char *bytes;
    PyObject *offsets = new_buffer(cells.count + 1, sizeof(int32_t), &bytes);
    if (!offsets)
        return NULL;
    int32_t *edge = *edges = (int32_t *)bytes, total = edge[0] = 0;
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        PyObject *value = cells.values[at];
        Py_ssize_t size = value == Py_None ? 0 : size_of(value, type);
        if (size < 0 || size > INT32_MAX - total)
            return abandon(offsets);
        *has_nulls |= value == Py_None;
        edge[at + 1] = total += (int32_t)size;
    }
    return offsets;
}

static PyObject *encode_strings(Cells cells, PyTypeObject *type)
{
    char *bytes;
    int32_t *edges;
    bool has_nulls = false, is_text = type == &PyUnicode_Type;
    PyObject *offsets = offsets_of(cells, type, &edges, &has_nulls);
    PyObject *data = offsets ? new_buffer(edges[cells.count], 1, &bytes) : NULL;
    if (!data)
        return abandon(offsets);
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        PyObject *value = cells.values[at];
        size_t size = (size_t)(edges[at + 1] - edges[at]);
        if (size) /* a string keeps its UTF-8 once it is made, so this cannot fail */
            memcpy(bytes + edges[at], is_text ? utf8_of(value, NULL) : PyBytes_AsString(value), size);
    }
    return Py_BuildValue("sn(NNN)()", is_text ? "string" : "binary", cells.count,
                         validity_of(cells, has_nulls), offsets, data);
}

static PyObject *encode_lists(Cells cells)
{
    int32_t *edges;
    bool has_nulls = false;
    PyObject *offsets = offsets_of(cells, &PyList_Type, &edges, &has_nulls);
    PyObject **items = offsets ? new_scratch(edges[cells.count], sizeof *items) : NULL;
    if (!items)
        return abandon(offsets);
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        PyObject *value = cells.values[at], **next = items + edges[at];
        Py_ssize_t size = edges[at + 1] - edges[at];
        bool is_list = PyList_CheckExact(value);
        for (Py_ssize_t item = 0; item < size; item++)
            next[item] = is_list ? PyList_GetItem(value, item) : PyTuple_GetItem(value, item);
    }
    PyObject *child = encode_cells((Cells){items, edges[cells.count], cells.depth + 1});
    PyMem_Free(items);
    if (!child)
        return abandon(offsets);
    return Py_BuildValue("sn(NN)(N)", "list", cells.count, validity_of(cells, has_nulls), offsets,
                         child);
}

/* Put each dict's values into `members`, field after field. Fails unless all have these keys. */
static bool spread_dicts(Cells cells, PyObject *names, PyObject **members, bool *has_nulls)
{
    Py_ssize_t width = PyList_Size(names), size;
    for (Py_ssize_t field = 0; field < width; field++) {
        PyObject *name = PyList_GetItem(names, field);
        if (!PyUnicode_CheckExact(name) || !utf8_of(name, &size))
            return false;
    }
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        PyObject *dict = cells.values[at], *key, *member = Py_None;
        Py_ssize_t position = 0;
        if (dict == Py_None)
            *has_nulls = true;
        else if (!PyDict_CheckExact(dict) || PyDict_Size(dict) != width)
            return false;
        for (Py_ssize_t field = 0; field < width; field++) {
            PyObject *name = PyList_GetItem(names, field);
            if (dict != Py_None && PyDict_Next(dict, &position, &key, &member) && key != name &&
                !(PyUnicode_CheckExact(key) && PyUnicode_Compare(key, name) == 0))
                return false;
            members[field * cells.count + at] = member;
        }
    }
    return true;
}

static PyObject *encode_dicts(Cells cells, PyObject *first)
{
    bool has_nulls = false;
    Py_ssize_t width = PyDict_Size(first);
    PyObject *names = width ? PyDict_Keys(first) : NULL, *children = NULL;
    PyObject **members = names ? new_scratch(cells.count, (size_t)width * sizeof *members) : NULL;
    if (members && spread_dicts(cells, names, members, &has_nulls))
        children = PyTuple_New(width);
    for (Py_ssize_t field = 0; children && field < width; field++) {
        Cells inner = {members + field * cells.count, cells.count, cells.depth + 1};
        PyObject *child = encode_cells(inner);
        if (!child || PyTuple_SetItem(children, field, child) < 0)
            Py_CLEAR(children);
    }
    PyMem_Free(members);
    if (!children)
        return abandon(names);
    return Py_BuildValue("Nn(N)N", names, cells.count, validity_of(cells, has_nulls), children);
}

static PyObject *encode_cells(Cells cells)
{
    PyObject *first = Py_None;
    for (Py_ssize_t at = 0; first == Py_None && at < cells.count; at++)
        first = cells.values[at];
    PyTypeObject *type = Py_TYPE(first);
    if (cells.depth > DEEPEST)
        return NULL;
    if (first == Py_None)
        return Py_BuildValue("sn(O)()", "null", cells.count, Py_None);
    if (type == &PyBool_Type)
        return encode_booleans(cells);
    if (type == &PyLong_Type)
        return encode_integers(cells);
    if (type == &PyFloat_Type)
        return encode_floats(cells);
    if (type == &PyUnicode_Type || type == &PyBytes_Type)
        return encode_strings(cells, type);
    if (type == &PyList_Type || type == &PyTuple_Type)
        return encode_lists(cells);
    return type == &PyDict_Type ? encode_dicts(cells, first) : NULL;
}

PyObject *encode(PyObject *Py_UNUSED(module), PyObject *list)
{
    Py_ssize_t count = PyList_Size(list);
    PyObject **values = count < 0 ? NULL : new_scratch(count, sizeof *values);
    if (!values)
        return NULL;
    for (Py_ssize_t at = 0; at < count; at++)
        values[at] = PyList_GetItem(list, at);
    int was_collecting = PyGC_Disable();
    PyObject *array = encode_cells((Cells){values, count, 0});
    if (was_collecting)
        PyGC_Enable();
    PyMem_Free(values);
    return array || PyErr_Occurred() ? array : Py_NewRef(Py_None);
}
