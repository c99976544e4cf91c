/* The rows that a mapped function receives. */

#include "codec.h"

#include <structmember.h>

typedef struct {
    PyObject_HEAD
    PyObject *window;
    PyObject *cells; /* the window's dict of decoded columns */
    PyObject *edits; /* a dict, or None or NULL before the first */
    PyObject *first_name, *first_column; /* spare later reads a look into `cells` */
    Py_ssize_t index;
} Row;

/* An iterator over a window's rows. */
typedef struct {
    PyObject_HEAD
    Row *last;
    Py_ssize_t made, count;
} Rows;

static PyObject *row_type, *rows_type, *deleted, *cells_name, *delete_name, *edits_name;

static bool has_edits(const Row *row)
{
    return row->edits && row->edits != Py_None;
}

static int check_ready(const Row *row)
{
    if (row->window && row->cells)
        return 0;
    PyErr_SetString(PyExc_AttributeError, "this row belongs to no window");
    return -1;
}

/* A new reference, or NULL with no exception set if the key is absent. */
static inline PyObject *look_up(PyObject *dict, PyObject *key)
{
    Py_INCREF(dict); /* the key's `__eq__` could replace it */
    PyObject *value = PyDict_GetItemWithError(dict, key);
    Py_XINCREF(value);
    Py_DECREF(dict);
    return value;
}

static PyObject *column_of(Row *row, PyObject *name)
{
    if (name == row->first_name)
        return Py_NewRef(row->first_column);
    PyObject *column = check_ready(row) < 0 ? NULL : look_up(row->cells, name);
    if (!column)
        return PyErr_Occurred() ? NULL : PyObject_GetItem(row->window, name);
    if (!row->first_name && PyUnicode_CheckExact(name)) {
        row->first_name = Py_NewRef(name);
        row->first_column = Py_NewRef(column);
    }
    return column;
}

static PyObject *row_get(Row *row, PyObject *name)
{
    if (has_edits(row)) {
        PyObject *value = look_up(row->edits, name);
        if (value == deleted) {
            PyErr_SetObject(PyExc_KeyError, name);
            Py_CLEAR(value);
        }
        if (value || PyErr_Occurred())
            return value;
    }
    PyObject *column = column_of(row, name);
    if (!column)
        return NULL;
    bool is_listed = PyList_CheckExact(column) && (size_t)row->index < (size_t)Py_SIZE(column);
    PyObject *value = is_listed ? Py_NewRef(PyList_GET_ITEM(column, row->index))
                                : PySequence_GetItem(column, row->index);
    Py_DECREF(column);
    return value;
}

/* The window gets to know of a row's edits, as the function need not return the row. */
static int start_edits(Row *row)
{
    PyObject *all = check_ready(row) < 0 ? NULL : PyObject_GetAttr(row->window, edits_name);
    PyObject *edits = all ? PyDict_New() : NULL;
    int status = edits ? 0 : -1;
    while (status == 0 && PyList_Size(all) <= row->index)
        status = PyErr_Occurred() ? -1 : PyList_Append(all, Py_None);
    if (status == 0 && (status = PyList_SetItem(all, row->index, Py_NewRef(edits))) == 0)
        Py_XSETREF(row->edits, Py_NewRef(edits));
    Py_XDECREF(all);
    Py_XDECREF(edits);
    return status;
}

static int row_set(Row *row, PyObject *name, PyObject *value)
{
    if (!value) {
        PyObject *result = PyObject_CallMethodOneArg((PyObject *)row, delete_name, name);
        Py_XDECREF(result);
        return result ? 0 : -1;
    }
    if (!has_edits(row) && start_edits(row) < 0)
        return -1;
    PyObject *edits = Py_NewRef(row->edits);
    int status = PyObject_SetItem(edits, name, value);
    Py_DECREF(edits);
    return status;
}

static int row_traverse(Row *row, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)row));
    Py_VISIT(row->window);
    Py_VISIT(row->cells);
    Py_VISIT(row->edits);
    Py_VISIT(row->first_column);
    return 0;
}

static int row_clear(Row *row)
{
    Py_CLEAR(row->window);
    Py_CLEAR(row->cells);
    Py_CLEAR(row->edits);
    Py_CLEAR(row->first_name);
    Py_CLEAR(row->first_column);
    return 0;
}

static void row_dealloc(Row *row)
{
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)row);
    PyObject_GC_UnTrack(row);
    row_clear(row);
    PyObject_GC_Del(row);
    Py_DECREF(type);
}

static PyMemberDef row_members[] = {
    {"_window", T_OBJECT_EX, offsetof(Row, window), 0, NULL},
    {"_cells", T_OBJECT_EX, offsetof(Row, cells), 0, NULL},
    {"_edits", T_OBJECT, offsetof(Row, edits), 0, NULL},
    {"_index", T_PYSSIZET, offsetof(Row, index), 0, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyType_Slot row_slots[] = {
    {Py_mp_subscript, row_get},     {Py_mp_ass_subscript, row_set},
    {Py_tp_members, row_members},   {Py_tp_traverse, row_traverse},
    {Py_tp_clear, row_clear},       {Py_tp_dealloc, row_dealloc},
    {Py_tp_new, PyType_GenericNew}, {0, NULL},
};

static PyType_Spec row_spec = {
    "maponce._arrow.codec._extension.Row", sizeof(Row), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, row_slots,
};

static Row *new_row(PyTypeObject *kind, PyObject *window, PyObject *cells)
{
    Py_XINCREF(window); /* first, as allocating can run a finaliser */
    Py_XINCREF(cells);
    Row *row = (Row *)PyType_GenericAlloc(kind, 0);
    if (row) {
        row->window = window;
        row->cells = cells;
    } else {
        Py_XDECREF(window);
        Py_XDECREF(cells);
    }
    return row;
}

/* A row that nobody else holds any more serves as the next one, as the tuples of `zip` do. */
static PyObject *rows_next(Rows *rows)
{
    if (rows->made >= rows->count)
        return NULL;
    Row *row = (Row *)Py_NewRef(rows->last);
    if (Py_REFCNT(row) > 2) {
        Py_SETREF(row, new_row(Py_TYPE(row), row->window, row->cells));
        if (!row)
            return NULL;
        Py_SETREF(rows->last, (Row *)Py_NewRef(row));
    }
    row->index = rows->made++;
    Py_CLEAR(row->edits); /* the window has them */
    return (PyObject *)row;
}

static int rows_traverse(Rows *rows, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)rows));
    Py_VISIT(rows->last);
    return 0;
}

static void rows_dealloc(Rows *rows)
{
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)rows);
    PyObject_GC_UnTrack(rows);
    Py_XDECREF(rows->last);
    PyObject_GC_Del(rows);
    Py_DECREF(type);
}

static PyType_Slot rows_slots[] = {
    {Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, rows_next}, {Py_tp_traverse, rows_traverse},
    {Py_tp_dealloc, rows_dealloc},   {0, NULL},
};

static PyType_Spec rows_spec = {
    "maponce._arrow.codec._extension.Rows", sizeof(Rows), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC, rows_slots,
};

int add_row_type(PyObject *module)
{
    if (!(cells_name = PyUnicode_InternFromString("cells")) ||
        !(delete_name = PyUnicode_InternFromString("_delete")) ||
        !(edits_name = PyUnicode_InternFromString("edits")) ||
        !(deleted = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type)) ||
        !(row_type = PyType_FromSpec(&row_spec)) || !(rows_type = PyType_FromSpec(&rows_spec)) ||
        PyModule_AddObjectRef(module, "DELETED", deleted) < 0)
        return -1;
    return PyModule_AddObjectRef(module, "Row", row_type);
}

bool is_row(PyObject *value)
{
    return PyObject_TypeCheck(value, (PyTypeObject *)row_type);
}

/* Take a row's edits from it and from its window. NULL with no exception set, if it has none or if
 * it has more than `holders` references, as then someone may look at it again. */
PyObject *take_edits(PyObject *value, Py_ssize_t holders)
{
    Row *row = (Row *)value;
    if (Py_REFCNT(row) > holders || !has_edits(row) || !PyDict_CheckExact(row->edits))
        return NULL;
    PyObject *all = check_ready(row) < 0 ? NULL : PyObject_GetAttr(row->window, edits_name);
    PyObject *edits = NULL;
    if (all && PyList_SetItem(all, row->index, Py_NewRef(Py_None)) == 0) {
        edits = row->edits;
        row->edits = NULL;
    }
    Py_XDECREF(all);
    return edits;
}

static int as_kind_of_row(PyObject *kind, PyTypeObject **type)
{
    *type = (PyTypeObject *)kind;
    if (PyType_Check(kind) && PyType_IsSubtype(*type, (PyTypeObject *)row_type))
        return 1;
    PyErr_Format(PyExc_TypeError, "%R is not a kind of Row", kind);
    return 0;
}

PyObject *make_rows(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyTypeObject *kind;
    PyObject *window;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O&On", as_kind_of_row, &kind, &window, &count))
        return NULL;
    PyObject *cells = PyObject_GetAttr(window, cells_name);
    Rows *rows = cells ? (Rows *)PyType_GenericAlloc((PyTypeObject *)rows_type, 0) : NULL;
    if (rows) {
        rows->count = count;
        if (!(rows->last = new_row(kind, window, cells)))
            Py_CLEAR(rows);
    }
    Py_XDECREF(cells);
    return (PyObject *)rows;
}
