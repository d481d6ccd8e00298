package formula

import "testing"

func TestDescribe(t *testing.T) {
	describe := func(source string) string {
		text, _ := Describe(source, func(name string) string { return map[bool]string{true: "a", false: name}[name == "alias.of.a"] })
		return text
	}
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"a*b", "( a * b )", true},
		{"a + 1", `$env["a"] + 1`, true},
		{"a + 1", "alias.of.a + 1", true},
		{"int(a)", "decimal(a ?? 0)", true},
		{"a / b", "b == 0 ? nil : a / b", true},
		{"a / b", "a / (b == 0 ? 1 : b)", true},
		{`format(t, "2006")`, `format(t, "2006", "UTC")`, true},
		{`format(t, "2006")`, `format(t, "2006-01")`, false},
		{"a", "a * 100", false},
		{"a", "a ?? b", false},
		{"a", "paid ? a : 0", false},
		{"(a + b) * c", "a + b * c", false},
		{"vars.x", "vars.y", false},
	} {
		if a, b := describe(c.a), describe(c.b); (a == b) != c.same {
			t.Errorf("%s is %s, and %s is %s", c.a, a, c.b, b)
		}
	}
}
