package hostname

import "testing"

func TestCheck(t *testing.T) {
	for _, host := range []string{"lab-02", "me@lab.example.org", "ssh://me@lab:2222", "fe80::1%eth0"} {
		if err := Check(host); err != nil {
			t.Error(err)
		}
	}
	for _, host := range []string{"", "-oProxyCommand=id", "me@-J", "a b", "a,b", "a;id", "$(id)", "`id`", "a\n"} {
		if Check(host) == nil {
			t.Errorf("%q was accepted", host)
		}
	}
}
