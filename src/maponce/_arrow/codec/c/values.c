/* Rearranging Python values. Python code can run in the midst of any of these, through a key's
 * `__eq__` or a finaliser, so they own what they hold and look at each size anew. */

#include "codec.h"

static PyObject *row_of(PyObject *names, PyObject *columns, Py_ssize_t at)
{
    PyObject *row = PyDict_New();
    for (Py_ssize_t field = 0, width = PyTuple_GET_SIZE(names); row && field < width; field++) {
        PyObject *value = PyList_GetItem(PyTuple_GET_ITEM(columns, field), at);
        Py_XINCREF(value);
        if (!value || PyDict_SetItem(row, PyTuple_GET_ITEM(names, field), value) < 0)
            Py_CLEAR(row);
        Py_XDECREF(value);
    }
    return row;
}

/* rows_of(names, columns, count): a tuple of names, and a tuple of as many lists. */
PyObject *rows_of(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *names, *columns;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O!O!n", &PyTuple_Type, &names, &PyTuple_Type, &columns, &count))
        return NULL;
    if (PyTuple_GET_SIZE(names) != PyTuple_GET_SIZE(columns))
        return PyErr_Format(PyExc_ValueError, "each column needs one name");
    PyObject *rows = PyList_New(count);
    for (Py_ssize_t at = 0; rows && at < count; at++) {
        PyObject *row = row_of(names, columns, at);
        if (!row || PyList_SetItem(rows, at, row) < 0)
            Py_CLEAR(rows);
    }
    return rows;
}

/* NULL with no exception set, if a row is no dict of `width` keys with this one among them. */
static PyObject *column_of(PyObject *rows, PyObject *key, Py_ssize_t width)
{
    Py_ssize_t count = PyTuple_GET_SIZE(rows);
    PyObject *column = PyList_New(count);
    for (Py_ssize_t at = 0; column && at < count; at++) {
        PyObject *row = PyTuple_GET_ITEM(rows, at);
        bool is_alike = PyDict_CheckExact(row) && PyDict_GET_SIZE(row) == width;
        PyObject *value = is_alike ? PyDict_GetItemWithError(row, key) : NULL;
        Py_XINCREF(value);
        if (!value || PyList_SetItem(column, at, value) < 0)
            Py_CLEAR(column);
    }
    return column;
}

static bool are_empty_dicts(PyObject *rows)
{
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(rows); at++) {
        PyObject *row = PyTuple_GET_ITEM(rows, at);
        if (!PyDict_CheckExact(row) || PyDict_GET_SIZE(row))
            return false;
    }
    return true;
}

static PyObject *columns_of_tuple(PyObject *rows)
{
    if (are_empty_dicts(rows))
        return PyDict_New();
    PyObject *first = PyTuple_GET_ITEM(rows, 0);
    PyObject *keys = PyDict_CheckExact(first) && PyDict_GET_SIZE(first) ? PyDict_Keys(first) : NULL;
    PyObject *columns = keys ? PyDict_New() : NULL;
    for (Py_ssize_t field = 0; columns && field < PyList_Size(keys); field++) {
        PyObject *key = PyList_GetItem(keys, field);
        PyObject *column = column_of(rows, key, PyList_Size(keys));
        if (!column || PyDict_SetItem(columns, key, column) < 0)
            Py_CLEAR(columns);
        Py_XDECREF(column);
    }
    Py_XDECREF(keys);
    return columns;
}

PyObject *columns_of(PyObject *Py_UNUSED(module), PyObject *list)
{
    PyObject *rows = PySequence_Tuple(list);
    PyObject *columns = rows ? columns_of_tuple(rows) : NULL;
    Py_XDECREF(rows);
    return columns || PyErr_Occurred() ? columns : Py_NewRef(Py_None);
}

PyObject *same_objects(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *these, *those;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &these, &PyList_Type, &those))
        return NULL;
    Py_ssize_t count = PyList_Size(these);
    bool same = count == PyList_Size(those);
    for (Py_ssize_t at = 0; same && at < count; at++)
        same = PyList_GET_ITEM(these, at) == PyList_GET_ITEM(those, at);
    return PyBool_FromLong(same);
}

static inline bool is_immutable(PyObject *value)
{
    return PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
           value == Py_None || PyBool_Check(value) || PyBytes_CheckExact(value);
}

static PyObject *detach(PyObject *value, PyObject *copy_other);

/* These two replace each part of a container that nobody else holds. */
static int detach_items(PyObject *list, PyObject *copy_other)
{
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(list); at++) {
        PyObject *item = PyList_GET_ITEM(list, at);
        if (!is_immutable(item) &&
            (!(item = detach(item, copy_other)) || PyList_SetItem(list, at, item) < 0))
            return -1;
    }
    return 0;
}

static int detach_members(PyObject *dict, PyObject *copy_other)
{
    PyObject *key, *member;
    int status = 0;
    for (Py_ssize_t position = 0; status == 0 && PyDict_Next(dict, &position, &key, &member);) {
        if (is_immutable(member))
            continue;
        Py_INCREF(key);
        PyObject *own = detach(member, copy_other);
        status = !own ? -1 : own == member ? 0 : PyDict_SetItem(dict, key, own);
        Py_XDECREF(own);
        Py_DECREF(key);
    }
    return status;
}

/* A list or dict with only its owner's reference is as good as a copy, as in `zip` and `+=`. */
static PyObject *detach(PyObject *value, PyObject *copy_other)
{
    bool is_list = PyList_CheckExact(value), is_held = Py_REFCNT(value) > 1;
    if (is_immutable(value))
        return Py_NewRef(value);
    if (Py_EnterRecursiveCall(" while copying a row"))
        return NULL;
    PyObject *own;
    Py_INCREF(value);
    if (!is_list && !PyDict_CheckExact(value)) {
        own = PyObject_CallOneArg(copy_other, value);
    } else {
        own = !is_held ? Py_NewRef(value) : is_list ? PySequence_List(value) : PyDict_Copy(value);
        if (own && (is_list ? detach_items : detach_members)(own, copy_other) < 0)
            Py_CLEAR(own);
    }
    Py_DECREF(value);
    Py_LeaveRecursiveCall();
    return own;
}

/* take_copies(iterator, count, copy_other) */
PyObject *take_copies(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *iterator, *copy_other, *value;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "OnO", &iterator, &count, &copy_other))
        return NULL;
    if (!PyIter_Check(iterator))
        return PyErr_Format(PyExc_TypeError, "%R is not an iterator", iterator);
    PyObject *taken = PyList_New(0);
    while (taken && PyList_GET_SIZE(taken) < count && (value = PyIter_Next(iterator))) {
        PyObject *own = detach(value, copy_other);
        Py_DECREF(value);
        if (!own || PyList_Append(taken, own) < 0)
            Py_CLEAR(taken);
        Py_XDECREF(own);
    }
    if (PyErr_Occurred())
        Py_CLEAR(taken);
    return taken;
}
