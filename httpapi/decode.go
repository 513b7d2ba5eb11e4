package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gate/gate/internal/answer"
)

// maxName is the longest key or ID, in bytes.
const maxName = 4096

// A name is a key or an ID that the caller chose. Decoding checks it.
type name string

func (n name) validate(field string) error {
	switch {
	case n == "":
		return invalid(field + " must not be empty")
	case len(n) > maxName:
		return invalid(fmt.Sprintf("%s must be at most %d bytes", field, maxName))
	case !utf8.ValidString(string(n)):
		return invalid(field + " must be valid UTF-8")
	}
	return nil
}

// orZero reads an optional field.
func orZero[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

var errNotJSON = refuse(http.StatusBadRequest, answer.InvalidRequest,
	"The body must be one JSON value, in valid Unicode, with no field given twice")

func wrongField(path, fault string) error {
	return refuse(http.StatusUnprocessableEntity, answer.InvalidRequest, path+" "+fault)
}

// unmarshal fills the struct that into points to. A pointer, map or slice field
// is optional, and any other is required; null counts as absent. Unknown fields
// are ignored, but not a known one in another letter case: to ignore "orgID"
// would skip a quota.
//
// It reads JSON strictly, since encoding/json would turn every invalid byte and
// lone surrogate into U+FFFD, and so two keys into one record.
func unmarshal(data []byte, into any) error {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	parser := parsers.Get().(*parser) //nolint:errcheck,forcetypeassert // the pool holds nothing else
	defer parsers.Put(parser)
	parser.input = *bytes.NewBuffer(data)
	parser.Reset(&parser.input, valueRules)

	err := parser.object(reflect.ValueOf(into).Elem())
	if err == nil && blank(parser.UnreadBuffer()) {
		return nil
	}
	if err == nil || !jsontext.Value(data).IsValid() {
		return errNotJSON
	}
	return err
}

func blank(data []byte) bool { return len(bytes.Trim(data, " \t\r\n")) == 0 }

type parser struct {
	jsontext.Decoder
	input bytes.Buffer // a Decoder reads one of these without copying
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func (p *parser) object(target reflect.Value) error {
	if start, err := p.ReadToken(); err != nil || start.Kind() != '{' {
		return wrongField(".", "must be an object")
	}
	fields := fieldsOf(target.Type())
	var given uint64
	for p.PeekKind() != '}' {
		token, err := p.ReadToken()
		if err != nil {
			return err
		}
		member := token.String()
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, member) })
		switch {
		case i < 0 || p.PeekKind() == 'n':
			err = p.SkipValue()
		case member != fields[i].name:
			err = wrongField("."+member, "must be spelt ."+fields[i].name)
		default:
			given |= 1 << i
			err = p.value(target.Field(i))
		}
		if err != nil {
			return err
		}
	}
	if _, err := p.ReadToken(); err != nil {
		return err
	}
	for i, field := range fields {
		if err := field.validate(target.Field(i), given&(1<<i) != 0); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) value(target reflect.Value) error {
	err := json.UnmarshalDecode(&p.Decoder, target.Addr().Interface())
	if err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	path := "." + strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), ".")
	return wrongField(path, "must be "+describe(wrong.GoType))
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.Int64, reflect.Int:
		return "a whole number that fits in 64 bits"
	case reflect.Float64:
		return "a number"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "a string in base64"
		}
		return "an array"
	default:
		return "an object"
	}
}

type field struct {
	name     string
	required bool
}

func (f field) validate(value reflect.Value, given bool) error {
	switch {
	case !given && f.required:
		return wrongField("."+f.name, "is required")
	case given && reflect.Indirect(value).Type() == reflect.TypeFor[name]():
		return name(reflect.Indirect(value).String()).validate(f.name)
	}
	return nil
}

var fieldCache sync.Map // reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	cached, _ := fieldCache.Load(t)
	fields, ok := cached.([]field)
	if !ok {
		for f := range t.Fields() {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			kind := f.Type.Kind()
			fields = append(fields, field{tag, kind != reflect.Pointer && kind != reflect.Map && kind != reflect.Slice})
		}
		fieldCache.Store(t, fields)
	}
	return fields
}

var errWrongType = errors.New("wrong type")

var valueRules = json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFromFunc(func(d *jsontext.Decoder, into *int64) error {
		value, err := d.ReadValue()
		if err == nil {
			*into, err = whole(value)
		}
		return err
	}),
	// Inside a map or an array, the library would read null as "".
	json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *string) error {
		if d.PeekKind() == 'n' {
			return errWrongType
		}
		return json.SkipFunc
	}),
))

// whole also takes 3600.0 and 1e3, as languages with one number type write them.
func whole(value jsontext.Value) (int64, error) {
	if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return n, nil
	}
	// The bounds keep exact arithmetic cheap.
	const maxDigits, maxExponentDigits = 64, 3
	exponent := bytes.IndexAny(value, "eE")
	if len(value) > maxDigits || exponent >= 0 && len(bytes.TrimLeft(value[exponent+1:], "+-")) > maxExponentDigits {
		return 0, errWrongType
	}
	exact, ok := new(big.Rat).SetString(string(value))
	if !ok || !exact.IsInt() || !exact.Num().IsInt64() {
		return 0, errWrongType
	}
	return exact.Num().Int64(), nil
}
