/* The loop that calls a mapped function. */

#include "text.h"

#define ROW_HOLDERS 3 /* its iterator, and the call's argument and result */

static PyObject *own_row, *spread;

/* Where results go. `names` and `lists` are those of `columns`, for as long as dicts are spread. */
typedef struct {
    PyObject *results, *columns, *names, *lists;
    int takes_edits;
} Keeper;

int add_stand_ins(PyObject *module)
{
    if (!(own_row = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type)) ||
        !(spread = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type)) ||
        PyModule_AddObjectRef(module, "OWN_ROW", own_row) < 0)
        return -1;
    return PyModule_AddObjectRef(module, "SPREAD", spread);
}

/* Call the function on the next value of each iterator. NULL with no exception set, at the end. */
static PyObject *call_next(PyObject *function, PyObject *iterators, PyObject *first)
{
    Py_ssize_t width = PyTuple_GET_SIZE(iterators);
    if (width == 1)
        return PyObject_CallOneArg(function, first);
    PyObject *arguments = PyTuple_New(width);
    for (Py_ssize_t at = 0; arguments && at < width; at++) {
        PyObject *argument = at ? PyIter_Next(PyTuple_GET_ITEM(iterators, at)) : Py_NewRef(first);
        if (!argument || PyTuple_SetItem(arguments, at, argument) < 0)
            Py_CLEAR(arguments);
    }
    PyObject *result = arguments ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(arguments);
    return result;
}

/* Give the keeper an empty column for each key of the first result, if they are all strings. */
static int start_columns(Keeper *keeper, PyObject *dict)
{
    PyObject *names = PyDict_Keys(dict), *lists = names ? PyList_New(0) : NULL;
    bool are_names = lists && PyList_GET_SIZE(names);
    for (Py_ssize_t at = 0; are_names && at < PyList_GET_SIZE(names); at++)
        are_names = PyUnicode_CheckExact(PyList_GET_ITEM(names, at));
    for (Py_ssize_t at = 0; are_names && at < PyList_GET_SIZE(names); at++) {
        PyObject *cells = PyList_New(0);
        are_names = cells && PyList_Append(lists, cells) == 0 &&
                    PyDict_SetItem(keeper->columns, PyList_GET_ITEM(names, at), cells) == 0;
        Py_XDECREF(cells);
    }
    if (are_names && (keeper->names = PyList_AsTuple(names)))
        keeper->lists = PyList_AsTuple(lists);
    Py_XDECREF(names);
    Py_XDECREF(lists);
    return PyErr_Occurred() ? -1 : 0;
}

/* 1 if the dict's values have gone to the columns, and 0 if it has other keys. */
static int spread_dict(const Keeper *keeper, PyObject *dict)
{
    PyObject *key, *value;
    Py_ssize_t width = PyTuple_GET_SIZE(keeper->names), position = 0;
    if (PyDict_GET_SIZE(dict) != width)
        return 0;
    for (Py_ssize_t at = 0; at < width && PyDict_Next(dict, &position, &key, &value); at++) {
        if (!is_name(key, PyTuple_GET_ITEM(keeper->names, at)))
            return 0;
        if (PyList_Append(PyTuple_GET_ITEM(keeper->lists, at), value) < 0)
            return -1;
    }
    return 1;
}

/* What to put among the results. A dict that the function still holds may be filled again. */
static PyObject *entry_for(Keeper *keeper, PyObject *result, PyObject *first)
{
    bool is_dict = PyDict_CheckExact(result), is_brief = keeper->columns != Py_None;
    if (is_dict && is_brief && !PyList_GET_SIZE(keeper->results) &&
        start_columns(keeper, result) < 0)
        return NULL;
    int is_spread = is_dict && keeper->lists ? spread_dict(keeper, result) : 0;
    if (is_spread)
        return is_spread < 0 ? NULL : Py_NewRef(spread);
    Py_CLEAR(keeper->lists);
    if (is_brief && result == first && is_row(first))
        return Py_NewRef(own_row);
    return is_dict && Py_REFCNT(result) > 1 ? PyDict_Copy(result) : Py_NewRef(result);
}

/* call_each(function, iterators, results, columns, stop, takes_edits), with a tuple of iterators. */
PyObject *call_each(PyObject *Py_UNUSED(module), PyObject *args)
{
    Keeper keeper = {NULL, NULL, NULL, NULL, 0};
    PyObject *function, *iterators, *stop, *first;
    if (!PyArg_ParseTuple(args, "OO!O!OO|p", &function, &PyTuple_Type, &iterators, &PyList_Type,
                          &keeper.results, &keeper.columns, &stop, &keeper.takes_edits))
        return NULL;
    if (keeper.columns != Py_None && !PyDict_CheckExact(keeper.columns))
        return PyErr_Format(PyExc_TypeError, "the columns must be a dict, or None");
    bool goes_on = PyTuple_GET_SIZE(iterators) > 0;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(iterators); at++)
        if (!PyIter_Check(PyTuple_GET_ITEM(iterators, at)))
            return PyErr_Format(PyExc_TypeError, "each argument needs an iterator");
    while (goes_on && (first = PyIter_Next(PyTuple_GET_ITEM(iterators, 0)))) {
        PyObject *result = call_next(function, iterators, first);
        if (result == first && keeper.takes_edits && is_row(first)) {
            PyObject *edits = take_edits(first, ROW_HOLDERS);
            if (edits || PyErr_Occurred())
                Py_SETREF(result, edits);
        }
        PyObject *entry = result ? entry_for(&keeper, result, first) : NULL;
        goes_on = entry && PyList_Append(keeper.results, entry) == 0 && !PyObject_IsTrue(stop);
        Py_XDECREF(entry);
        Py_XDECREF(result);
        Py_DECREF(first);
    }
    Py_XDECREF(keeper.names);
    Py_XDECREF(keeper.lists);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
