/* Strings to UTF-8 and back. PyUnicode_AsUTF8 would allocate a copy of each string that is not
 * ASCII, and leave it on the user's string for good. */

#ifndef MAPONCE_TEXT_H
#define MAPONCE_TEXT_H

#include "codec.h"

#define IN_EACH_BYTE UINT64_C(0x0101010101010101)

/* Of eight bytes, with a 1 in the place of each that is not ASCII. */
static inline uint64_t high_bits(const char *bytes)
{
    return (uint64_t)load_integer(bytes, 8, true) >> 7 & IN_EACH_BYTE;
}

static inline char *append(char *next, const void *bytes, Py_ssize_t size)
{
    memcpy(next, bytes, (size_t)size);
    return next + size;
}

/* How many bytes come before the first that is not ASCII. */
static inline Py_ssize_t ascii_prefix(const char *bytes, Py_ssize_t size)
{
    Py_ssize_t at = 0;
    while (size - at >= 32 && !(high_bits(bytes + at) | high_bits(bytes + at + 8) |
                                high_bits(bytes + at + 16) | high_bits(bytes + at + 24)))
        at += 32;
    while (size - at >= 8 && !high_bits(bytes + at))
        at += 8;
    while (at < size && (Py_UCS1)bytes[at] < 0x80)
        at++;
    return at;
}

static inline PyObject *ascii_text(const char *bytes, Py_ssize_t size)
{
    if (size < 2) /* Python shares these */
        return PyUnicode_DecodeUTF8(bytes, size, NULL);
    PyObject *text = PyUnicode_New(size, 0x7F);
    if (text)
        append(PyUnicode_DATA(text), bytes, size);
    return text;
}

static inline PyObject *text_of(const char *bytes, Py_ssize_t size)
{
    bool is_ascii = ascii_prefix(bytes, size) == size;
    return is_ascii ? ascii_text(bytes, size) : PyUnicode_DecodeUTF8(bytes, size, NULL);
}

/* Inlined with a constant kind, this loop has no branch, and compilers vectorise it. */
ALWAYS_INLINE Py_ssize_t count_utf8(const void *letters, Py_ssize_t length, int kind)
{
    Py_ssize_t size = length, at = 0;
    int surrogates = 0;
    for (; kind == PyUnicode_1BYTE_KIND && length - at >= 8; at += 8) /* the product sums bytes */
        size += (Py_ssize_t)(high_bits((const char *)letters + at) * IN_EACH_BYTE >> 56);
    for (; at < length; at++) {
        Py_UCS4 letter = PyUnicode_READ(kind, letters, at);
        size += (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);
        surrogates |= letter >> 11 == 0xD800 >> 11;
    }
    return surrogates ? -1 : size;
}

/* -1 for a string with a lone surrogate, which UTF-8 cannot spell. */
static inline Py_ssize_t utf8_size(PyObject *text)
{
#if PY_VERSION_HEX < 0x030C0000
    if (PyUnicode_READY(text) < 0)
        return -1;
#endif
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    const void *letters = PyUnicode_DATA(text);
    if (PyUnicode_IS_ASCII(text))
        return length;
    switch (PyUnicode_KIND(text)) {
    case PyUnicode_1BYTE_KIND: return count_utf8(letters, length, PyUnicode_1BYTE_KIND);
    case PyUnicode_2BYTE_KIND: return count_utf8(letters, length, PyUnicode_2BYTE_KIND);
    default: return count_utf8(letters, length, PyUnicode_4BYTE_KIND);
    }
}

static inline char *write_letter(char *next, Py_UCS4 letter)
{
    if (letter < 0x80) {
        *next++ = (char)letter;
        return next;
    }
    if (letter < 0x800) {
        *next++ = (char)(0xC0 | letter >> 6);
    } else {
        if (letter < 0x10000) {
            *next++ = (char)(0xE0 | letter >> 12);
        } else {
            *next++ = (char)(0xF0 | letter >> 18);
            *next++ = (char)(0x80 | (letter >> 12 & 0x3F));
        }
        *next++ = (char)(0x80 | (letter >> 6 & 0x3F));
    }
    *next++ = (char)(0x80 | (letter & 0x3F));
    return next;
}

ALWAYS_INLINE char *write_letters(char *next, const void *letters, Py_ssize_t length, int kind)
{
    for (Py_ssize_t at = 0; at < length; at++) {
        if (kind == PyUnicode_1BYTE_KIND) { /* mostly ASCII, with an accent here and there */
            const char *rest = (const char *)letters + at;
            Py_ssize_t plain = ascii_prefix(rest, length - at);
            next = append(next, rest, plain);
            if ((at += plain) == length)
                break;
        }
        next = write_letter(next, PyUnicode_READ(kind, letters, at));
    }
    return next;
}

/* Write the bytes that `utf8_size` has counted, and return their end. */
static inline char *write_utf8(char *next, PyObject *text)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    const void *letters = PyUnicode_DATA(text);
    if (PyUnicode_IS_ASCII(text))
        return append(next, letters, length);
    switch (PyUnicode_KIND(text)) {
    case PyUnicode_1BYTE_KIND: return write_letters(next, letters, length, PyUnicode_1BYTE_KIND);
    case PyUnicode_2BYTE_KIND: return write_letters(next, letters, length, PyUnicode_2BYTE_KIND);
    default: return write_letters(next, letters, length, PyUnicode_4BYTE_KIND);
    }
}

/* Whether a dict's key is this name. No `__eq__` of a subclass is called. */
static inline bool is_name(PyObject *key, PyObject *name)
{
    return key == name || (PyUnicode_CheckExact(key) && PyUnicode_Compare(key, name) == 0);
}

#endif
