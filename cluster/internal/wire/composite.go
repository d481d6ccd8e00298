package wire

import (
	"fmt"
	"reflect"
)

// composite compiles a type that is made of others. The path names it in an error.
func (c *compiler) composite(t reflect.Type, path string) (coder, error) {
	switch t.Kind() {
	case reflect.Struct:
		return c.structure(t, path)
	case reflect.Map:
		return c.mapping(t, path)
	case reflect.Pointer:
		c.shape.WriteString("*")
		target, err := c.compile(t.Elem(), path)
		return coder{
			func(w *writer, v reflect.Value) {
				if w.uvarint(oneIf(!v.IsNil())); !v.IsNil() {
					target.write(w, v.Elem())
				}
			},
			func(r *reader, v reflect.Value) {
				if r.Number() != 0 {
					v.Set(reflect.New(t.Elem()))
					target.read(r, v.Elem())
				}
			},
		}, err
	case reflect.Slice, reflect.Array:
		return c.sequence(t, path)
	case reflect.Interface:
		return coder{}, fmt.Errorf("%s is an interface, which can hold anything", path)
	}
	return coder{}, fmt.Errorf("%s is a %v", path, t.Kind())
}

func (c *compiler) sequence(t reflect.Type, path string) (coder, error) {
	slice := t.Kind() == reflect.Slice
	if slice {
		c.shape.WriteString("[]")
	} else {
		fmt.Fprintf(&c.shape, "[%d]", t.Len())
	}
	element, err := c.compile(t.Elem(), path+"[i]")
	return coder{
		func(w *writer, v reflect.Value) {
			if slice {
				w.length(v)
			} else if t.Len() == 0 {
				w.uvarint(0)
			}
			for i := range v.Len() {
				element.write(w, v.Index(i))
			}
		},
		func(r *reader, v reflect.Value) {
			if slice || t.Len() == 0 {
				if n, some := r.length(); some && slice {
					v.Set(reflect.MakeSlice(t, n, n))
				}
			}
			for i := 0; i < v.Len() && !r.Damaged; i++ {
				element.read(r, v.Index(i))
			}
		},
	}, err
}

func (c *compiler) mapping(t reflect.Type, path string) (coder, error) {
	c.shape.WriteString("map[")
	key, err := c.compile(t.Key(), "a key of "+path)
	if err != nil {
		return coder{}, err
	}
	c.shape.WriteString("]")
	element, err := c.compile(t.Elem(), path+"[k]")
	return coder{
		func(w *writer, v reflect.Value) {
			w.length(v)
			for k, e := range v.Seq2() {
				key.write(w, k)
				element.write(w, e)
			}
		},
		func(r *reader, v reflect.Value) {
			n, some := r.length()
			if some {
				v.Set(reflect.MakeMapWithSize(t, n))
			}
			for ; n > 0 && !r.Damaged; n-- {
				k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
				key.read(r, k)
				element.read(r, e)
				v.SetMapIndex(k, e)
			}
		},
	}, err
}

func (c *compiler) structure(t reflect.Type, path string) (coder, error) {
	c.shape.WriteString("{")
	var fields []*coder
	var indexes []int
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Tag.Get("gale") == "local" {
			continue
		}
		// The exported fields of an embedded struct can be set even if its type is not exported.
		_, opaque := whole(f.Type, c.own)
		if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct || opaque) {
			return coder{}, fmt.Errorf("%s.%s is not exported", path, f.Name)
		}
		c.shape.WriteString(f.Name + " ")
		field, err := c.compile(f.Type, path+"."+f.Name)
		if err != nil {
			return coder{}, err
		}
		fields, indexes = append(fields, field), append(indexes, i)
		c.shape.WriteString(";")
	}
	c.shape.WriteString("}")
	if len(fields) == 0 {
		return coder{func(w *writer, _ reflect.Value) { w.uvarint(0) }, func(r *reader, _ reflect.Value) { r.Number() }}, nil
	}
	return coder{
		func(w *writer, v reflect.Value) {
			for i, field := range fields {
				field.write(w, v.Field(indexes[i]))
			}
		},
		func(r *reader, v reflect.Value) {
			for i, field := range fields {
				field.read(r, v.Field(indexes[i]))
			}
		},
	}, nil
}
