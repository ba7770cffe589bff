package kerberos

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestAKerberosConfigurationSavedOnWindowsKeepsItsFirstSection(t *testing.T) {
	files := Login{Principal: "alice", Config: filepath.Join(t.TempDir(), "krb5.ini"), Keytab: filepath.Join(t.TempDir(), "keytab")}
	keys := keytab.New()
	require.NoError(t, keys.AddEntry("alice", "TEST", "password", time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	content, err := keys.Marshal()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(files.Keytab, content, 0o600))

	for _, saved := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		content, err := saved.NewEncoder().Bytes([]byte("[libdefaults]\r\ndefault_realm = TEST\r\n"))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(files.Config, content, 0o600))
		login, err := files.Client()
		require.NoError(t, err)
		require.Equal(t, "TEST", login.Config.LibDefaults.DefaultRealm)
		require.Equal(t, "TEST", login.Credentials.Realm())
	}
}
